// One spatial dimension of a sliding window, as axes that never visit a zero that dilation inserts.
#pragma once

#include "ir/compute.h"

namespace steppe::ops {

// Output o meets input i at tap k where o * stride + k * kernel_dilation = i * input_dilation + padding_low.
struct Window {
  int64_t stride = 1;
  int64_t padding_low = 0;
  int64_t input_dilation = 1;
  int64_t kernel_dilation = 1;
  bool reversed = false;
};

struct WindowExtents {
  int64_t input = 1;
  int64_t kernel = 1;
  int64_t output = 1;
};

// Each may leave its extent, and the caller guards against that.
struct WindowIndices {
  ir::Expr input;
  ir::Expr kernel;
  ir::Expr output;
};

// The outputs that can have terms are `first + step * m`.
struct Spacing {
  int64_t first = 0;
  int64_t step = 1;
};

Spacing spacing_of(Window window, const WindowExtents& extents);

// Adds output axes that reach each output once, and a reduction axis that reaches each of its taps once. May narrow
// the compute's domain.
WindowIndices add_window_axes(ir::Compute& compute, const Window& window, const WindowExtents& extents);

}  // namespace steppe::ops
