#pragma once

#include "ops/builder.h"

namespace steppe::ops {

// Reduces several inputs of one shape together, as in StableHLO.
struct Reduce {
  std::vector<TensorType> results;
  std::span<const TensorId> inputs;
  std::span<const TensorId> initials;
  Integers dimensions;
};

// With one associative and commutative op for each input.
std::vector<TensorId> reduce(const Builder& builder, const Reduce& op, std::span<const ScalarOp> combiners);

// Takes the values so far followed by the elements, and gives the next values.
using FoldFunction = std::function<std::vector<ScalarId>(Compute&, const std::vector<ScalarId>&)>;

// With any function, which sees the elements in order.
std::vector<TensorId> fold(const Builder& builder, const Reduce& op, const FoldFunction& function);

}  // namespace steppe::ops
