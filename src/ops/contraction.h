// Dots and convolutions: out[o] = the sum over r of lhs[f(o, r)] * rhs[g(o, r)].
#pragma once

#include "ops/builder.h"
#include "ops/window.h"

namespace steppe::ops {

struct Dot {
  Integers lhs_batch;
  Integers rhs_batch;
  Integers lhs_contracting;
  Integers rhs_contracting;
  bool allows_tf32 = false;
};

TensorId dot(const Builder& builder, const Type& result, TensorId lhs, TensorId rhs, const Dot& op);

// Where a tensor keeps its dimensions. A kernel's `batch` is its output feature.
struct ConvolutionLayout {
  int64_t batch = 0;
  int64_t feature = 1;
  std::vector<int64_t> spatial;
};

struct Convolution {
  ConvolutionLayout input;
  ConvolutionLayout kernel;
  ConvolutionLayout output;
  std::vector<Window> windows;
  int64_t feature_groups = 1;
  int64_t batch_groups = 1;
  bool has_highest_precision = false;
  bool allows_tf32 = false;
};

TensorId convolution(const Builder& builder, const Type& result, TensorId input, TensorId kernel,
                     const Convolution& op);

}  // namespace steppe::ops
