#include "ir/body.h"

#include <algorithm>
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
bool is_op(const Scalar& scalar, ScalarOp op) { return scalar.kind == Kind::kArithmetic && scalar.op == op; }

// The margins that share an axis with a load, directly or through one another. A broadcast needs no others, and
// stays one that way.
Condition part_that_bounds(const Condition& guard, AxisSet axes) {
  Condition part;
  for (std::optional<AxisSet> before; before != axes;) {
    before = axes;
    for (const Expr& margin : guard.margins()) {
      if (margin.axes() != 0 && (margin.axes() & axes) == 0) continue;
      part.require(margin);
      axes |= margin.axes();
    }
  }
  return part;
}

// A condition whose axes have shifts: the margins that those leave alone, and a bool for the others, if there are any.
struct ShiftedCondition {
  Condition fixed;
  std::optional<ScalarId> rest;
  AxisSet rest_axes = 0;
};

ShiftedCondition shift(const Condition& condition, const Shifts& by_axis, std::span<const Expr> axes, Body& body) {
  ShiftedCondition shifted;
  for (const Expr& margin : condition.margins()) {
    std::optional<ScalarId> sum;
    for (const auto& [axis, value] : by_axis) {
      if (margin.coefficient(axis) != 0)
        sum = body.add_multiple(sum, value, margin.coefficient(axis), ElementType::kInt64);
    }
    if (!sum) {
      shifted.fixed.require(substitute(margin, axes));
      continue;
    }
    sum = body.add_multiple(sum, body.index_value(substitute(margin, axes)), 1, ElementType::kInt64);
    const ScalarId holds = body.apply(ScalarOp::kLessEqual, {body.constant(ElementType::kInt64, 0), *sum});
    shifted.rest = shifted.rest ? body.apply(ScalarOp::kAnd, {*shifted.rest, holds}) : holds;
    shifted.rest_axes |= margin.axes();
  }
  return shifted;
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
  if (is_op(chosen, ScalarOp::kSelect) && chosen.operands[0] == predicate) {
    return apply(ScalarOp::kSelect, {predicate, chosen.operands[1], if_false});
  }
  if (test.kind != Kind::kHolds || !is_zero(scalars_[if_false])) return std::nullopt;
  const Scalar& source = is_op(chosen, ScalarOp::kConvert) ? scalars_[chosen.operands[0]] : chosen;
  if (source.kind == Kind::kLoad && source.guard.implies(test.guard)) return if_true;
  return std::nullopt;
}

std::optional<ScalarId> Body::simplify(const Scalar& scalar) {
  if (scalar.kind == Kind::kLoad && scalar.guard.never()) return constant(scalar.type, 0);
  if (scalar.kind == Kind::kHolds && (scalar.guard.always() || scalar.guard.never())) {
    return constant(ElementType::kBool, scalar.guard.always() ? 1 : 0);
  }
  if (is_op(scalar, ScalarOp::kSelect))
    return simplify_select(scalar.operands[0], scalar.operands[1], scalar.operands[2]);
  if (is_op(scalar, ScalarOp::kConvert) || is_op(scalar, ScalarOp::kBitcast)) {
    const Scalar& operand = scalars_[scalar.operands[0]];
    if (operand.type == scalar.type) return scalar.operands[0];
    if (is_zero(operand)) return constant(scalar.type, 0);
    if (is_op(operand, ScalarOp::kConvert) && scalar.op == ScalarOp::kConvert) {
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

BodyCopier::BodyCopier(const Body& from, Body& to, std::vector<Expr> axes, Condition guard)
    : from_(from), to_(to), axes_(std::move(axes)), guard_(std::move(guard)), copies_(from.size()) {
  STEPPE_INVARIANT(&from != &to);
}

std::vector<Expr> BodyCopier::operator()(const std::vector<Expr>& indices) const {
  std::vector<Expr> result;
  result.reserve(indices.size());
  for (const Expr& expr : indices) result.push_back(substitute(expr, axes_));
  return result;
}

Shifts BodyCopier::operator()(Shifts shifts) {
  for (auto& [dimension, shift] : shifts) shift = (*this)(shift);
  return shifts;
}

std::optional<ScalarId> BodyCopier::with_axis_shifts(std::optional<ScalarId> sum, const Expr& expr, ElementType type) {
  for (const auto& [axis, shift] : axis_shifts_) {
    if (expr.coefficient(axis) != 0) sum = to_.add_multiple(sum, shift, expr.coefficient(axis), type);
  }
  return sum;
}

ScalarId BodyCopier::copy_load(const Scalar& load) {
  Shifts shifts = (*this)(load.shifts());
  for (int i = 0; i < std::ssize(load.indices) && !axis_shifts_.empty(); ++i) {
    const auto own = shifts.contains(i) ? std::optional(shifts[i]) : std::nullopt;
    if (const auto sum = with_axis_shifts(own, load.indices[i], ElementType::kInt32)) shifts[i] = *sum;
  }
  std::vector<Expr> indices = (*this)(load.indices);
  const ShiftedCondition guard = shift(load.guard, axis_shifts_, axes_, to_);
  const auto zero_unless_rest = [&](ScalarId value) {
    return guard.rest ? to_.apply(ScalarOp::kSelect, {*guard.rest, value, to_.constant(to_[value].type, 0)}) : value;
  };
  // Where data decides whether the element exists, it also decides the whole index.
  for (int i = 0; i < std::ssize(indices); ++i) {
    if ((load.indices[i].axes() & guard.rest_axes) == 0) continue;
    const auto own = shifts.contains(i) ? std::optional(shifts[i]) : std::nullopt;
    const ScalarId index = to_.index_value(std::exchange(indices[i], 0));
    shifts[i] = zero_unless_rest(to_.add_multiple(own, index, 1, ElementType::kInt32));
  }
  AxisSet axes = 0;
  for (const Expr& expr : indices) axes |= expr.axes();
  for (const auto& [dimension, value] : shifts) axes |= to_[value].axes;
  Condition bounds = guard.fixed & part_that_bounds(guard_, axes);
  return zero_unless_rest(to_.load(load.source, load.type, std::move(indices), std::move(bounds), shifts));
}

ScalarId BodyCopier::operator()(ScalarId id) {
  std::optional<ScalarId>& known = copies_[id];
  if (!known && replacer_) known = replacer_(id);
  if (known) return *known;
  const Scalar& original = from_[id];
  if (original.kind == Kind::kLoad) return known.emplace(copy_load(original));
  Scalar copy{.kind = original.kind, .type = original.type, .op = original.op, .bits = original.bits};
  copy.source = original.source;
  for (ScalarId operand : original.operands) copy.operands.push_back((*this)(operand));
  copy.indices = (*this)(original.indices);
  const ShiftedCondition guard = shift(original.guard, axis_shifts_, axes_, to_);
  copy.guard = guard.fixed;
  known = to_.add(std::move(copy));
  if (guard.rest) known = to_.apply(ScalarOp::kAnd, {*known, *guard.rest});
  if (original.kind == Kind::kIndex) known = with_axis_shifts(known, original.indices[0], original.type);
  return *known;
}

}  // namespace steppe::ir
