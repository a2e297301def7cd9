// Finds the keys that a comparator orders by.
#pragma once

#include "ops/builder.h"

namespace steppe::import {

// Whether one element goes before another. Its arguments are the first's and the second's value of each input.
using Comparator = std::function<ir::ScalarId(ir::Compute&, const std::vector<ir::ScalarId>& arguments)>;

// Tensors of uint32 or uint64 whose ascending lexicographic order is the comparator's. Empty if none are found.
std::vector<ir::TensorId> sort_keys(const ops::Builder& builder, std::span<const ir::TensorId> inputs,
                                    const Comparator& comparator);

}  // namespace steppe::import
