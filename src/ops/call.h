#pragma once

#include "ops/builder.h"

namespace steppe::ops {

// Adds a routine to the graph. Its operands and results are tensors of the storage types of those that it lists.
inline std::vector<TensorId> call(const Builder& builder, Routine routine, std::span<const TensorId> operands) {
  std::vector<TensorId> results;
  results.reserve(routine.results.size());
  for (const TensorType& type : routine.results) results.push_back(builder.graph.add_tensor(storage_type(type)));
  builder.graph.nodes.emplace_back(
      ir::Call{std::move(routine), {operands.begin(), operands.end()}, results, builder.source});
  return results;
}

}  // namespace steppe::ops
