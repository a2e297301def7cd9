#include "ir/axis_sizes.h"

#include <algorithm>

#include "index/coverage.h"

namespace steppe::ir {
namespace {

using Sizes = std::vector<Expr>;

Sizes extents_of(const Compute& compute) {
  Sizes extents;
  for (const Axis& axis : compute.axes) extents.emplace_back(axis.extent);
  return extents;
}

// Whoever makes a shift keeps its dimension inside.
Condition inside(const Type& type, const std::vector<Expr>& indices, const Shifts& shifts) {
  Condition condition;
  for (int i = 0; i < std::ssize(indices); ++i) {
    if (!shifts.contains(i)) condition &= Condition::within(indices[i], type.size(i));
  }
  return condition;
}

// y - x / d >= 0 where d*y + d - 1 - x >= 0.
Expr without_quotient(const Expr& margin) {
  for (const index::Term& term : margin.terms()) {
    const index::Atom& atom = *term.atom;
    if (atom.kind == index::Atom::Kind::kQuotient && atom.axes != 0 && term.coefficient == -1)
      return without_quotient((margin - Expr(term) + 1) * atom.divisor - 1 - atom.dividend);
  }
  return margin;
}

// For each axis, the least of the ends that the margins give it.
Sizes ends_within(const Condition& condition, const Sizes& extents) {
  Sizes ends = extents;
  for (const Expr& given : condition.margins()) {
    if (given.sizes() == 0) continue;
    const Expr margin = without_quotient(given);
    for (int axis = 0; axis < std::ssize(ends); ++axis) {
      const int64_t slope = -margin.coefficient(axis);
      if (slope <= 0 || index::contains(margin.nonlinear_axes(), axis)) continue;
      const Expr end = quotient(extreme(margin, extents, true), slope) + 1;
      const bool is_usable = end.range().high <= extents[axis].offset() && least(end) >= 1;
      if (is_usable && (ends[axis] == extents[axis] || typical(end) < typical(ends[axis]))) ends[axis] = end;
    }
  }
  for (size_t axis = 0; axis < ends.size(); ++axis) ends[axis] = ends[axis].is_constant() ? extents[axis] : ends[axis];
  return ends;
}

// If it is an integer that follows from the axes and the sizes alone, as an index made of iotas is.
std::optional<Expr> as_index(const Body& body, ScalarId id) {
  constexpr int64_t kNeverWraps = int64_t{1} << 30U;
  const Scalar& scalar = body[id];
  if (scalar.type != ElementType::kInt32 && scalar.type != ElementType::kInt64) return std::nullopt;
  if (scalar.kind == Scalar::Kind::kIndex) return scalar.indices[0];
  if (scalar.kind == Scalar::Kind::kConstant && scalar.bits < kNeverWraps) return static_cast<int64_t>(scalar.bits);
  if (!scalar.is(ScalarOp::kConvert) && !scalar.is(ScalarOp::kAdd)) return std::nullopt;
  Expr sum;
  for (ScalarId operand : scalar.operands) {
    const Scalar& term = body[operand];
    if (term.kind == Scalar::Kind::kArithmetic) return std::nullopt;
    const std::optional<Expr> index = as_index(body, operand);
    if (!index) return std::nullopt;
    sum += *index;
  }
  return sum.range().low > -kNeverWraps && sum.range().high < kNeverWraps ? std::optional(sum) : std::nullopt;
}

class Binder {
 public:
  Binder(const Graph& graph, const Compute& compute)
      : graph_(graph),
        from_(compute),
        sizes_(axis_sizes(graph, compute)),
        to_{.axes = compute.axes, .sources = compute.sources},
        copy_(from_.body, to_.body, to_.variables()) {
    copy_.replace_with([this](ScalarId id) { return replace(from_.body[id]); });
  }

  Compute run() && {
    for (int axis = 0; axis < to_.axis_count(); ++axis) {
      if (!sizes_[axis].is_constant()) to_.axes[axis].size = sizes_[axis];
    }
    copy_reductions(from_, to_, copy_);
    copy_stores(from_, to_, copy_);
    to_.domain = unproved(to_.domain);
    to_.unpadded = unproved(to_.unpadded);
    const bool skips_terms = std::ranges::any_of(to_.domain.margins(), &Expr::sizes);
    index::SizeSet overrun = skips_terms ? added_ : 0;
    added_ = 0;
    for (Store& store : to_.stores) store.guard = guard_for(store.tensor, store.indices, store.shifts, store.guard);
    // A point past the sizes would take its shifts from values that nothing has clamped.
    if (overrun |= added_; overrun != 0 && to_.follows_data())
      throw index::FixedSizesNeeded(overrun, "the indices of " + to_.sources[0].op + " could leave their range");
    return std::move(to_);
  }

 private:
  Condition unproved(const Condition& condition) const {
    Condition open;
    for (const Expr& margin : condition.margins()) {
      if (!is_never_negative(margin, sizes_)) open.require(margin);
    }
    return open;
  }

  Condition guard_for(TensorId tensor, const std::vector<Expr>& indices, const Shifts& shifts, const Condition& given) {
    Condition guard = unproved(given);
    const Condition open = unproved(inside(graph_.type_of(tensor), indices, shifts));
    for (const Expr& margin : open.margins()) {
      if (guard.implies(margin)) continue;
      guard.require(margin);
      added_ |= margin.sizes();
      for (int axis = 0; axis < to_.axis_count(); ++axis)
        added_ |= index::contains(margin.axes(), axis) ? sizes_[axis].sizes() : 0;
    }
    return guard;
  }

  std::optional<ScalarId> replace(const Scalar& scalar) {
    if (scalar.kind == Scalar::Kind::kHolds) return to_.body.holds(unproved(scalar.guard));
    if (scalar.is(ScalarOp::kMinimum)) return unclamped(scalar);
    if (scalar.kind != Scalar::Kind::kLoad) return std::nullopt;
    std::vector<Expr> indices = scalar.indices;
    Shifts shifts;
    for (const auto& [dimension, shift] : copy_(scalar.shifts())) {
      const std::optional<Expr> index = as_index(to_.body, shift);
      indices[dimension] += index.value_or(0);
      if (!index) shifts[dimension] = shift;
    }
    const Condition guard = guard_for(scalar.source, indices, shifts, scalar.guard);
    return to_.body.load(scalar.source, scalar.type, std::move(indices), guard, shifts);
  }

  // The ranges could not drop a clamp to a size.
  std::optional<ScalarId> unclamped(const Scalar& minimum) {
    const ScalarId value = copy_(minimum.operands[0]);
    const std::optional<Expr> index = as_index(to_.body, value);
    const std::optional<Expr> limit = as_index(to_.body, copy_(minimum.operands[1]));
    return index && limit && is_never_negative(*limit - *index, sizes_) ? std::optional(value) : std::nullopt;
  }

  const Graph& graph_;
  const Compute& from_;
  Sizes sizes_;
  Compute to_;
  BodyCopier copy_;
  index::SizeSet added_ = 0;  // the sizes for whose sake a guard was added
};

}  // namespace

bool has_varying_sizes(const Graph& graph, const Compute& compute) {
  if (!graph.has_varying_sizes()) return false;
  const auto varies = [&](TensorId tensor) { return graph.type_of(tensor).varies(); };
  bool found = std::ranges::any_of(compute.stores, varies, &Store::tensor) ||
               std::ranges::any_of(compute.loads(), [&](ScalarId id) { return varies(compute.body[id].source); });
  if (!found) for_each_expr(compute, [&](const Expr& expr) { found = found || expr.sizes() != 0; });
  return found;
}

std::vector<Expr> axis_sizes(const Graph& graph, const Compute& compute) {
  Sizes extents = extents_of(compute);
  if (!graph.has_varying_sizes()) return extents;
  Sizes sizes;
  for (const Store& store : compute.stores) {
    const Sizes ends =
        ends_within(store.guard & inside(graph.type_of(store.tensor), store.indices, store.shifts), extents);
    if (sizes.empty()) sizes = ends;
    for (size_t axis = 0; axis < ends.size(); ++axis) {
      if (least(sizes[axis] - ends[axis]) < 0)
        sizes[axis] = least(ends[axis] - sizes[axis]) < 0 ? extents[axis] : ends[axis];
    }
  }
  if (compute.is_scan()) return sizes;
  const Sizes terms = ends_within(compute.domain & compute.unpadded, extents);
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (compute.axes[axis].is_reduction) sizes[axis] = terms[axis];
  }
  return sizes;
}

Compute with_axis_sizes(const Graph& graph, const Compute& compute) { return Binder(graph, compute).run(); }

}  // namespace steppe::ir
