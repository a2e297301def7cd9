// A reshape may merge dimensions whose sizes vary, as when batch and length become rows. The value's tensor then keeps
// them apart, so that its indices stay linear and work fuses across the reshape. The ops that follow walk each factor
// as a dimension of its own, and the scheduler merges them again.
#pragma once

#include <unordered_map>

#include "ops/reshape.h"
#include "stablehlo/op_list.h"

namespace steppe::import {

// An op with all that it needs to be imported.
struct TypedOp {
  stablehlo::Op op;
  std::vector<ir::TensorId> operands;
  std::vector<ir::Type> results;
};

class FactoredValues {
 public:
  // Gives each dimension of the operand's value one dimension.
  ir::TensorId whole(const ops::Builder& builder, ir::TensorId tensor) const;

  // Rewrites an op in terms of its tensors' dimensions, and gives the factors of its results.
  ops::Factors adapt(const ops::Builder& builder, TypedOp& typed) const;
  void note(ir::TensorId result, const ops::Factors& factors);

 private:
  ops::Factors factors_of(const ir::Graph& graph, ir::TensorId tensor) const;
  ops::Factors adapt_elementwise(const ops::Builder& builder, std::span<ir::TensorId> operands) const;
  ops::Factors adapt_dot(const ops::Builder& builder, TypedOp& typed) const;
  std::optional<ops::Factors> adapt_views(const ops::Builder& builder, TypedOp& typed) const;
  ir::TensorId conform(const ops::Builder& builder, ir::TensorId tensor, const ops::Factors& factors) const;

  std::unordered_map<ir::TensorId, ops::Factors> factored_;
};

}  // namespace steppe::import
