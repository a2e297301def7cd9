// Ops that make or move elements without arithmetic. Their arguments mean what they do in StableHLO.
#pragma once

#include "ops/builder.h"

namespace steppe::ops {

// `element` is one element's bytes.
ScalarId constant_scalar(Body& body, ElementType type, std::span<const std::byte> element);

// `bytes` holds all the elements, or one for all.
TensorId constant(const Builder& builder, const Type& result, std::shared_ptr<const std::vector<std::byte>> bytes);
// A scalar that follows from the shapes.
TensorId size_value(const Builder& builder, ElementType type, const Expr& size);
TensorId iota(const Builder& builder, const Type& result, int64_t dimension);
TensorId broadcast(const Builder& builder, const Type& result, TensorId operand, Integers dimensions);
TensorId transpose(const Builder& builder, const Type& result, TensorId operand, Integers permutation);
TensorId slice(const Builder& builder, const Type& result, TensorId operand, Sizes starts, Integers strides);
// Element i is the one at offset + i . strides of a flat operand.
TensorId strided_view(const Builder& builder, const Type& result, TensorId operand, Sizes strides, const Expr& offset);
TensorId reverse(const Builder& builder, const Type& result, TensorId operand, Integers dimensions);
TensorId pad(const Builder& builder, const Type& result, TensorId operand, TensorId fill, Sizes low, Integers interior);
TensorId concatenate(const Builder& builder, const Type& result, std::span<const TensorId> operands, int64_t dimension);

}  // namespace steppe::ops
