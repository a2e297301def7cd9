#pragma once

#include "ops/builder.h"

namespace steppe::ops {

// Several inputs of one shape that are reduced together, as in StableHLO.
struct Reduce {
  std::vector<Type> results;
  std::span<const TensorId> inputs;
  std::span<const TensorId> initials;
  // Takes the values so far followed by the elements, and gives the next values. It sees the elements in order.
  RegionFunction function;
  // If the function is one associative and commutative op for each input: those, which are then used in its place.
  std::optional<std::vector<ScalarOp>> combiners;
};

std::vector<TensorId> reduce(const Builder& builder, const Reduce& op, Integers dimensions);

// Where an element of the inputs lies, and where its result goes.
struct ReducedElement {
  std::vector<Expr> in_inputs;
  Condition exists;
  std::vector<Expr> in_results;
  Condition has_result;
};

// Over the reduction axes that `add_axes` gives a compute. It is not called for empty results.
std::vector<TensorId> reduce_over(const Builder& builder, const Reduce& op,
                                  const std::function<ReducedElement(Compute&)>& add_axes);

// Each result is the reduction of the elements up to its own along a dimension, or from its own on if `is_reversed`.
std::vector<TensorId> scan(const Builder& builder, const Reduce& op, int64_t dimension, bool is_reversed);

}  // namespace steppe::ops
