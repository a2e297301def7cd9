// Which elements meet in the ops that take indices as data, and in windows.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "reference/indexing.h"
#include "reference/interval.h"
#include "reference/tensor.h"

namespace steppe::reference {

// These stand in for a position.
constexpr int64_t kOutside = -1;
constexpr int64_t kUnknown = -2;  // rounding could change the index

// For each element of a gather's result, its position in the operand or kUnknown.
std::vector<int64_t> gathered(const stablehlo::Op& op, const Shape& operand, const Tensor<Interval>& indices,
                              const Shape& result);

// For each element of a scatter's updates, its position in the input, kOutside or kUnknown.
std::vector<int64_t> scattered(const stablehlo::Op& op, const Shape& input, const Tensor<Interval>& indices,
                               const Shape& updates);

// For each element of a dynamic slice, its position in the operand or kUnknown.
std::vector<int64_t> dynamically_sliced(const Shape& operand, const Tensor<Interval>& starts, const Shape& slice);

// Visits the windows of a reduce_window or a select_and_scatter in row-major order, with each one's positions in the
// operand in row-major order. Padding and the holes of a dilated operand are kOutside.
void for_each_window(const stablehlo::Op& op, const Shape& operand, const Shape& windows,
                     const std::function<void(std::span<const int64_t>)>& visit);

}  // namespace steppe::reference
