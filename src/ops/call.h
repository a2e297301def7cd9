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

// For a routine whose sizes may vary. It takes its types from these.
inline std::vector<TensorId> call(const Builder& builder, Routine routine, std::span<const TensorId> operands,
                                  std::span<const Type> results) {
  std::vector<Type> types;
  for (TensorId operand : operands) types.push_back(builder.graph.type_of(operand));
  for (const Type& type : types) routine.operands.push_back(type.typical());
  for (const Type& type : results) routine.results.push_back(types.emplace_back(type).typical());
  if (std::ranges::none_of(types, &Type::varies)) return call(builder, std::move(routine), operands);
  const std::vector<TensorId> tensors = builder.add_tensors(results);
  builder.graph.nodes.emplace_back(
      ir::Call{std::move(routine), {operands.begin(), operands.end()}, tensors, builder.source, std::move(types)});
  return tensors;
}

}  // namespace steppe::ops
