// Ops that make or move elements without arithmetic. Their arguments mean what they do in StableHLO.
#pragma once

#include "ops/builder.h"

namespace steppe::ops {

// `element` is one element's bytes.
ScalarId constant_scalar(Body& body, ElementType type, std::span<const std::byte> element);

// `bytes` holds all the elements, or one for all.
TensorId constant(const Builder& builder, const TensorType& result,
                  std::shared_ptr<const std::vector<std::byte>> bytes);
TensorId iota(const Builder& builder, const TensorType& result, int64_t dimension);
TensorId broadcast(const Builder& builder, const TensorType& result, TensorId operand, Integers dimensions);
TensorId transpose(const Builder& builder, const TensorType& result, TensorId operand, Integers permutation);
TensorId reshape(const Builder& builder, const TensorType& result, TensorId operand);
TensorId slice(const Builder& builder, const TensorType& result, TensorId operand, Integers starts, Integers strides);
// Element i is the one at offset + i . strides of a flat operand.
TensorId strided_view(const Builder& builder, const TensorType& result, TensorId operand, Integers strides,
                      int64_t offset);
TensorId reverse(const Builder& builder, const TensorType& result, TensorId operand, Integers dimensions);
TensorId pad(const Builder& builder, const TensorType& result, TensorId operand, TensorId fill, Integers low,
             Integers interior);
TensorId concatenate(const Builder& builder, const TensorType& result, std::span<const TensorId> operands,
                     int64_t dimension);

}  // namespace steppe::ops
