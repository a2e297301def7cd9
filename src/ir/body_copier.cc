#include "ir/body_copier.h"

#include <utility>

#include "base/error.h"

namespace steppe::ir {
namespace {

using Kind = Scalar::Kind;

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
