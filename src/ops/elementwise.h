#pragma once

#include "ops/builder.h"

namespace steppe::ops {

using ScalarFunction = std::function<ScalarId(Body&, const std::vector<ScalarId>& operands)>;

// Operands have the result's shape, or rank 0.
TensorId map(const Builder& builder, const Type& result, std::span<const TensorId> operands,
             const ScalarFunction& function);

// The type that arithmetic on `type` is done in.
constexpr ElementType widened(ElementType type) { return is_narrow_float(type) ? ElementType::kFloat32 : type; }

// Body::apply for every type: narrow floats are widened, and the result is rounded back.
ScalarId arithmetic(Body& body, ScalarOp op, std::vector<ScalarId> operands);

// An integer that orders floats as -NaN < -inf < -0 < +0 < inf < NaN.
ScalarId total_order_key(Body& body, ScalarId value);

// Rounds as if to a float with these fields. Its subnormals become zero.
ScalarId reduce_precision(Body& body, ScalarId value, int64_t exponent_bits, int64_t mantissa_bits);

}  // namespace steppe::ops
