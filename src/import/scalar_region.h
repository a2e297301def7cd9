// Regions that work on single elements, such as a reduction's.
#pragma once

#include <optional>
#include <span>

#include "ir/graph.h"
#include "stablehlo/op_list.h"

namespace steppe::import {

// One for each result, if the region only combines each pair of its arguments by an associative, commutative op.
std::optional<std::vector<ScalarOp>> combiners_of(const stablehlo::Region& region);

// Where a region stands.
struct Enclosure {
  const stablehlo::Module& module;
  const stablehlo::Function& function;
  const ir::Graph& graph;
  std::span<const ir::TensorId> tensors;  // of the function's values so far
};

// Adds the region's arithmetic to the compute's body, and gives its results.
std::vector<ir::ScalarId> inline_region(const Enclosure& enclosure, const stablehlo::Region& region,
                                        ir::Compute& compute, const std::vector<ir::ScalarId>& arguments);

}  // namespace steppe::import
