#include "ir/body.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>

#include "base/error.h"
#include "base/hash.h"

namespace steppe::ir {
namespace {

using Kind = Scalar::Kind;

uint64_t hash_of(const Scalar& scalar) {
  uint64_t hash = hash_combine(static_cast<uint64_t>(scalar.kind), scalar.bits);
  hash = hash_combine(hash_combine(hash, static_cast<uint64_t>(scalar.op)), scalar.source);
  for (ScalarId operand : scalar.operands) hash = hash_combine(hash, operand);
  for (const Expr& expr : scalar.indices) hash = hash_combine(hash, expr.hash());
  for (const Expr& margin : scalar.guard.margins()) hash = hash_combine(hash, margin.hash());
  return hash;
}

bool is_zero(const Scalar& scalar) { return scalar.kind == Kind::kConstant && scalar.bits == 0; }

// Of a float32 or float64 that is a constant power of two.
std::optional<double> exact_inverse(const Scalar& scalar) {
  if (scalar.kind != Kind::kConstant) return std::nullopt;
  const double value = scalar.type == ElementType::kFloat64
                           ? std::bit_cast<double>(scalar.bits)
                           : std::bit_cast<float>(static_cast<std::uint32_t>(scalar.bits));
  int exponent = 0;
  const bool is_power = std::abs(std::frexp(value, &exponent)) == 0.5;
  return is_power && std::abs(exponent) < std::numeric_limits<float>::max_exponent - 2 ? std::optional(1 / value)
                                                                                       : std::nullopt;
}

}  // namespace

Shifts Scalar::shifts() const {
  Shifts result;
  for (int dimension = 0; result.size() < operands.size(); ++dimension) {
    if (index::contains(bits, dimension)) result.emplace(dimension, operands[result.size()]);
  }
  return result;
}

ScalarId Body::constant(ElementType type, uint64_t bits) { return add({.type = type, .bits = bits}); }

ScalarId Body::index_value(const Expr& value) {
  const auto [low, high] = value.range();
  const ElementType type = index_type(std::max(high, -(low + 1)));
  return add({.kind = Kind::kIndex, .type = type, .indices = {value}});
}

ScalarId Body::holds(const Condition& condition) {
  return add({.kind = Kind::kHolds, .type = ElementType::kBool, .guard = condition});
}

ScalarId Body::load(TensorId tensor, ElementType type, std::vector<Expr> indices, Condition guard,
                    const Shifts& shifts) {
  Scalar load{
      .kind = Kind::kLoad, .type = type, .source = tensor, .indices = std::move(indices), .guard = std::move(guard)};
  for (const auto& [dimension, shift] : shifts) {
    if (is_zero(scalars_[shift])) continue;
    load.bits |= index::axis_bit(dimension);
    load.operands.push_back(shift);
  }
  return add(std::move(load));
}

ScalarId Body::reduced(int reduction, ElementType type) {
  return add({.kind = Kind::kReduced, .type = type, .source = reduction});
}

ScalarId Body::apply(ScalarOp op, std::vector<ScalarId> operands) {
  const ElementType type = is_comparison(op) ? ElementType::kBool : scalars_[operands.back()].type;
  return add({.kind = Kind::kArithmetic, .type = type, .op = op, .operands = std::move(operands)});
}

ScalarId Body::convert(ScalarId value, ElementType type) {
  return add({.kind = Kind::kArithmetic, .type = type, .op = ScalarOp::kConvert, .operands = {value}});
}

ScalarId Body::bitcast(ScalarId value, ElementType type) {
  return add({.kind = Kind::kArithmetic, .type = type, .op = ScalarOp::kBitcast, .operands = {value}});
}

ScalarId Body::zero_unless(const Condition& condition, ScalarId value) {
  if (condition.always()) return value;
  return apply(ScalarOp::kSelect, {holds(condition), value, constant(scalars_[value].type, 0)});
}

ScalarId Body::add_multiple(std::optional<ScalarId> sum, ScalarId value, int64_t factor, ElementType type) {
  value = convert(value, type);
  const uint64_t bits = type == ElementType::kInt32 ? static_cast<std::uint32_t>(factor) : factor;
  if (factor != 1) value = apply(ScalarOp::kMultiply, {value, constant(type, bits)});
  return sum ? apply(ScalarOp::kAdd, {convert(*sum, type), value}) : value;
}

std::optional<ScalarId> Body::simplify_select(ScalarId predicate, ScalarId if_true, ScalarId if_false) {
  const Scalar& test = scalars_[predicate];
  const Scalar& chosen = scalars_[if_true];
  if (test.kind == Kind::kConstant) return test.bits != 0 ? if_true : if_false;
  if (if_true == if_false) return if_true;
  if (chosen.is(ScalarOp::kSelect) && chosen.operands[0] == predicate) {
    return apply(ScalarOp::kSelect, {predicate, chosen.operands[1], if_false});
  }
  if (test.kind != Kind::kHolds || !is_zero(scalars_[if_false])) return std::nullopt;
  const Scalar& source = chosen.is(ScalarOp::kConvert) ? scalars_[chosen.operands[0]] : chosen;
  if (source.kind == Kind::kLoad && source.guard.implies(test.guard)) return if_true;
  return std::nullopt;
}

std::optional<ScalarId> Body::simplify(const Scalar& scalar) {
  if (scalar.kind == Kind::kLoad && scalar.guard.never()) return constant(scalar.type, 0);
  if (scalar.kind == Kind::kHolds && (scalar.guard.always() || scalar.guard.never())) {
    return constant(ElementType::kBool, scalar.guard.always() ? 1 : 0);
  }
  if (scalar.is(ScalarOp::kSelect)) return simplify_select(scalar.operands[0], scalar.operands[1], scalar.operands[2]);
  if (scalar.is(ScalarOp::kDivide) && (scalar.type == ElementType::kFloat32 || scalar.type == ElementType::kFloat64)) {
    if (const std::optional<double> inverse = exact_inverse(scalars_[scalar.operands[1]])) {
      return inverse == 1 ? scalar.operands[0]
                          : apply(ScalarOp::kMultiply, {scalar.operands[0], number(scalar.type, *inverse)});
    }
  }
  if (scalar.is(ScalarOp::kConvert) || scalar.is(ScalarOp::kBitcast)) {
    const Scalar& operand = scalars_[scalar.operands[0]];
    if (operand.type == scalar.type) return scalar.operands[0];
    if (is_zero(operand)) return constant(scalar.type, 0);
    if (operand.is(ScalarOp::kConvert) && scalar.op == ScalarOp::kConvert) {
      const ScalarId narrow = operand.operands[0];
      const bool is_widened = scalars_[narrow].type == ElementType::kInt32 && operand.type == ElementType::kInt64;
      if (is_widened) return convert(narrow, scalar.type);
    }
  }
  return std::nullopt;
}

ScalarId Body::add(Scalar scalar) {
  if (const auto simpler = simplify(scalar)) return *simpler;
  scalar.axes = scalar.kind == Kind::kReduced ? ~AxisSet{0} : scalar.guard.axes();
  for (const Expr& expr : scalar.indices) scalar.axes |= expr.axes();
  for (ScalarId operand : scalar.operands) scalar.axes |= scalars_[operand].axes;
  const uint64_t hash = hash_of(scalar);
  const auto [first, last] = by_hash_.equal_range(hash);
  for (auto entry = first; entry != last; ++entry) {
    if (scalars_[entry->second] == scalar) return entry->second;
  }
  by_hash_.emplace(hash, size());
  scalars_.push_back(std::move(scalar));
  return size() - 1;
}

std::vector<ScalarId> Body::needed_by(std::span<const ScalarId> roots) const {
  std::vector<bool> is_needed(scalars_.size());
  for (ScalarId root : roots) is_needed[root] = true;
  std::vector<ScalarId> needed;
  for (ScalarId id = size() - 1; id >= 0; --id) {
    if (!is_needed[id]) continue;
    needed.push_back(id);
    for (ScalarId operand : scalars_[id].operands) is_needed[operand] = true;
  }
  std::ranges::reverse(needed);
  return needed;
}

int cost_of(const Scalar& scalar) {
  if (scalar.kind != Kind::kArithmetic || scalar.op == ScalarOp::kBitcast) return 0;
  if (is_transcendental(scalar.op)) return 30;
  if (scalar.op == ScalarOp::kDivide) return is_float(scalar.type) ? 10 : 30;
  if (scalar.op == ScalarOp::kSqrt || scalar.op == ScalarOp::kRsqrt) return 12;
  return scalar.op == ScalarOp::kConvert && is_narrow_float(scalar.type) ? 4 : 1;
}

int cost_of(const Body& body, std::span<const ScalarId> roots) {
  int cost = 0;
  for (ScalarId id : body.needed_by(roots)) cost += body[id].axes == 0 ? 0 : cost_of(body[id]);
  return cost;
}

}  // namespace steppe::ir
