#include "ops/elementwise.h"

#include "base/arithmetic.h"

namespace steppe::ops {
namespace {

struct FloatFields {
  ElementType integer;  // of the same size
  unsigned exponent_bits;
  unsigned mantissa_bits;
};

FloatFields format_of(ElementType type) {
  switch (type) {
    case ElementType::kFloat16: return {ElementType::kInt16, 5, 10};
    case ElementType::kBFloat16: return {ElementType::kInt16, 8, 7};
    case ElementType::kFloat32: return {ElementType::kInt32, 8, 23};
    case ElementType::kFloat64: return {ElementType::kInt64, 11, 52};
    default: STEPPE_BUG("not a float");
  }
}

}  // namespace

TensorId map(const Builder& builder, const Type& result, std::span<const TensorId> operands,
             const ScalarFunction& function) {
  return builder.define(result, [&](Compute& compute, const std::vector<Expr>& indices) {
    std::vector<ScalarId> elements;
    for (TensorId operand : operands) {
      elements.push_back(
          builder.graph.load(compute, operand, builder.shape_of(operand).empty() ? std::vector<Expr>{} : indices));
    }
    return function(compute.body, elements);
  });
}

ScalarId arithmetic(Body& body, ScalarOp op, std::vector<ScalarId> operands) {
  const ElementType type = body[operands.back()].type;
  if (op == ScalarOp::kSelect) return body.apply(op, std::move(operands));
  for (ScalarId& operand : operands) operand = body.convert(operand, widened(type));
  const ScalarId result = body.apply(op, std::move(operands));
  return is_comparison(op) ? result : body.convert(result, type);
}

ScalarId total_order_key(Body& body, ScalarId value) {
  const FloatFields format = format_of(body[value].type);
  const unsigned sign_position = format.exponent_bits + format.mantissa_bits;
  const ScalarId bits = body.bitcast(value, format.integer);
  const ScalarId negative = body.apply(ScalarOp::kLess, {bits, body.constant(format.integer, 0)});
  const ScalarId flipped = body.apply(ScalarOp::kXor, {bits, body.constant(format.integer, low_bits(sign_position))});
  return body.apply(ScalarOp::kSelect, {negative, flipped, bits});
}

ScalarId reduce_precision(Body& body, ScalarId value, int64_t exponent_bits, int64_t mantissa_bits) {
  const ElementType type = body[value].type;
  const FloatFields format = format_of(type);
  const auto with = [&](ScalarOp op, ScalarId left, uint64_t right) {
    return body.apply(op, {left, body.constant(format.integer, right)});
  };
  const auto choose = [&](ScalarId test, ScalarId yes, ScalarId no) {
    return body.apply(ScalarOp::kSelect, {test, yes, no});
  };
  const uint64_t magnitude_mask = low_bits(format.exponent_bits + format.mantissa_bits);
  const uint64_t infinity = low_bits(format.exponent_bits) << format.mantissa_bits;
  const ScalarId bits = body.bitcast(value, format.integer);
  const ScalarId original = with(ScalarOp::kAnd, bits, magnitude_mask);

  ScalarId magnitude = original;
  if (mantissa_bits < format.mantissa_bits) {
    const uint64_t dropped = format.mantissa_bits - mantissa_bits;
    const ScalarId odd = with(ScalarOp::kAnd, with(ScalarOp::kShiftRightLogical, magnitude, dropped), 1);
    magnitude = body.apply(ScalarOp::kAdd, {with(ScalarOp::kAdd, magnitude, low_bits(dropped - 1)), odd});
    magnitude = with(ScalarOp::kAnd, magnitude, magnitude_mask & ~low_bits(dropped));
  }
  if (exponent_bits < format.exponent_bits) {
    const uint64_t bias = low_bits(format.exponent_bits - 1);
    const uint64_t reach = low_bits(exponent_bits - 1);
    const ScalarId fits = with(ScalarOp::kLess, magnitude, (bias + reach + 1) << format.mantissa_bits);
    const ScalarId vanishes = with(ScalarOp::kLess, magnitude, (bias - reach + 1) << format.mantissa_bits);
    magnitude = choose(fits, magnitude, body.constant(format.integer, infinity));
    magnitude = choose(vanishes, body.constant(format.integer, 0), magnitude);
  }
  const ScalarId rounded = body.apply(ScalarOp::kOr, {magnitude, body.apply(ScalarOp::kXor, {bits, original})});
  const ScalarId is_number = with(ScalarOp::kLessEqual, original, infinity);
  // A format without a mantissa has no NaN.
  return body.bitcast(choose(is_number, rounded, mantissa_bits == 0 ? body.constant(format.integer, infinity) : bits),
                      type);
}

}  // namespace steppe::ops
