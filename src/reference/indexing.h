// Which elements meet in each op. Positions count elements in row-major order.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "stablehlo/op_list.h"

namespace steppe::reference {

using Shape = std::vector<int64_t>;

// A position in each of two tensors.
struct Pair {
  int64_t first = 0;
  int64_t second = 0;
};

// These give the position in the operand and in the result of each element that is copied.
// The first is for broadcast_in_dim, transpose, slice and reverse.
std::vector<Pair> rearranged(const stablehlo::Op& op, const Shape& operand, const Shape& result);
std::vector<Pair> padded(const stablehlo::Op& op, const Shape& operand, const Shape& result);
std::vector<Pair> concatenated(const Shape& operand, const Shape& result, int64_t dimension, int64_t start);

// The positions whose index is 0 outside `dimensions`, in ascending order.
std::vector<int64_t> positions_along(const Shape& shape, const std::vector<int64_t>& dimensions);
std::vector<int64_t> other_dimensions(const Shape& shape, const std::vector<int64_t>& dimensions);

// One element of a contraction: the sum over `terms` of lhs[base.first + first] * rhs[base.second + second].
struct SumOfProducts {
  int64_t position = 0;  // in the result
  Pair base;
  std::span<const Pair> terms;
  bool skips_inserted_zeros = false;
};

// Visits each element of a dot_general's or a convolution's result, which must not be empty.
void for_each_sum(const stablehlo::Op& op, const Shape& lhs, const Shape& rhs, const Shape& result,
                  const std::function<void(const SumOfProducts&)>& visit);

}  // namespace steppe::reference
