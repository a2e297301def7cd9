// Reductions over sliding windows. Padding and the holes of dilation are skipped.
#pragma once

#include "ops/reduce.h"
#include "ops/window.h"

namespace steppe::ops {

// One for each dimension.
struct PoolingWindow : Window {
  Expr size = 1;     // may vary only where the windows are prefixes or suffixes
  Expr padding = 0;  // `padding_low`, which may then vary too
};

// Takes linear time where the windows are all the prefixes or all the suffixes of one dimension.
std::vector<TensorId> reduce_window(const Builder& builder, const Reduce& op, std::span<const PoolingWindow> windows);

// `keeps_first` picks an element of the operand in each window. `scatter` has one input, with a value for each window,
// and reduces those values into the places that were picked.
TensorId select_and_scatter(const Builder& builder, TensorId operand, const RegionFunction& keeps_first,
                            const Reduce& scatter, std::span<const PoolingWindow> windows);

}  // namespace steppe::ops
