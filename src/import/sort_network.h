// Sorting with any comparator, in generated code.
#pragma once

#include "import/sort_keys.h"

namespace steppe::import {

// A stable bitonic sort: about log2(n)^2 / 2 computes, each of which orders disjoint pairs. Needs nonempty inputs.
// Gives them sorted, and then the positions that their elements came from.
std::vector<ir::TensorId> sort_by_network(const ops::Builder& builder, std::span<const ir::TensorId> inputs,
                                          int64_t dimension, const Comparator& comparator);

}  // namespace steppe::import
