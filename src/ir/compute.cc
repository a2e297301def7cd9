#include "ir/compute.h"

#include <algorithm>
#include <utility>

namespace steppe::ir {

Expr Compute::add_axis(Axis axis) {
  const int64_t extent = axis.extent;
  if (extent == 1) return 0;
  if (extent == 0) {
    STEPPE_INVARIANT(axis.is_reduction);
    domain.require(-1);
    return 0;
  }
  // This also keeps the axes, which have two elements or more, fewer than index::kMaxAxes.
  constexpr double kMaxVolume = 0x1p62;
  if (volume() * static_cast<double>(extent) > kMaxVolume) throw InputError("this op needs more than 2^62 steps");
  axes.push_back(std::move(axis));
  return index::axis(axis_count() - 1, extent);
}

std::vector<Expr> Compute::add_axes(std::span<const int64_t> extents, bool is_reduction) {
  std::vector<Expr> result;
  for (int64_t extent : extents) result.push_back(add_axis(extent, is_reduction));
  return result;
}

ScalarId Compute::reduce(ScalarOp combiner, ScalarId term) {
  const ElementType type = body[term].type;
  const ScalarId identity = body.constant(type, identity_bits(combiner, type));
  if (domain.never()) return identity;
  if (reduction_axes() == 0) {
    // The identity is combined in because 0 + -0 is 0.
    return body.apply(ScalarOp::kSelect, {body.holds(domain), body.apply(combiner, {identity, term}), identity});
  }
  reductions.push_back({combiner, term, identity});
  return body.reduced(static_cast<int>(reductions.size()) - 1, type);
}

std::vector<Expr> Compute::variables() const {
  std::vector<Expr> result;
  result.reserve(axes.size());
  for (int i = 0; i < axis_count(); ++i) result.push_back(index::axis(i, axes[i].extent));
  return result;
}

AxisSet Compute::reduction_axes() const {
  AxisSet result = 0;
  for (int i = 0; i < axis_count(); ++i) result |= axes[i].is_reduction ? index::axis_bit(i) : 0;
  return result;
}

AxisSet Compute::output_axes() const { return (index::axis_bit(axis_count()) - 1) & ~reduction_axes(); }

AxisSet Compute::sequential_axes() const {
  AxisSet result = 0;
  for (int i = 0; i < axis_count(); ++i) result |= axes[i].is_sequential ? index::axis_bit(i) : 0;
  return result;
}

AxisSet Compute::varying_axes() const {
  AxisSet result = 0;
  for (int i = 0; i < axis_count(); ++i) result |= axes[i].size ? index::axis_bit(i) : 0;
  return result;
}

Expr Compute::points() const {
  Expr result = 1;
  for (const Axis& axis : axes) result = result * axis.end();
  return result;
}

bool Compute::is_scan() const {
  const auto follows_steps = [&](const Expr& expr) { return (expr.axes() & reduction_axes()) != 0; };
  return is_ordered() && !stores.empty() && std::ranges::any_of(stores[0].indices, follows_steps);
}

bool Compute::reads_what_it_stores() const {
  return std::ranges::any_of(
      loads(), [&](ScalarId id) { return std::ranges::count(stores, body[id].source, &Store::tensor) != 0; });
}

bool Compute::follows_data() const {
  return !std::ranges::all_of(stores, &Store::is_plain) ||
         std::ranges::any_of(loads(), [&](ScalarId id) { return !body[id].is_plain_load(); });
}

std::vector<ScalarId> Compute::factors() const {
  if (reductions.size() != 1 || reductions[0].combiner != ScalarOp::kAdd) return {};
  const Scalar& term = body[reductions[0].term];
  const bool is_product = term.is(ScalarOp::kMultiply);
  return is_product && term.operands[0] != term.operands[1] ? term.operands : std::vector<ScalarId>{};
}

bool Compute::is_contraction() const {
  const std::vector<ScalarId> both = factors();
  return !both.empty() && body[both[0]].axes != body[both[1]].axes && body[both[0]].axes != 0 &&
         body[both[1]].axes != 0;
}

double Compute::volume(AxisSet of) const {
  double result = 1;
  for (int i = 0; i < axis_count(); ++i) result *= index::contains(of, i) ? static_cast<double>(axes[i].typical()) : 1;
  return result;
}

std::vector<ScalarId> Compute::term_roots() const {
  std::vector<ScalarId> result;
  for (const Reduction& reduction : reductions) result.insert(result.end(), {reduction.term, reduction.initial});
  return result;
}

std::vector<ScalarId> Compute::store_roots() const {
  std::vector<ScalarId> result;
  for (const Store& store : stores) {
    result.push_back(store.value);
    for (const auto& [dimension, shift] : store.shifts) result.push_back(shift);
    if (store.predicate) result.push_back(*store.predicate);
  }
  return result;
}

std::vector<ScalarId> Compute::roots() const {
  std::vector<ScalarId> result = term_roots();
  for (ScalarId root : store_roots()) result.push_back(root);
  return result;
}

std::vector<ScalarId> Compute::loads() const { return loads_for(roots()); }

std::vector<ScalarId> Compute::loads_for(std::span<const ScalarId> values) const {
  std::vector<ScalarId> result = body.needed_by(values);
  std::erase_if(result, [&](ScalarId id) { return body[id].kind != Scalar::Kind::kLoad; });
  return result;
}

void copy_reductions(const Compute& from, Compute& to, BodyCopier& copy) {
  to.domain = copy(from.domain);
  to.unpadded = copy(from.unpadded);
  to.may_transform = from.may_transform;
  to.allows_tf32 = from.allows_tf32;
  to.is_convolution = from.is_convolution;
  for (const auto& [combiner, term, initial] : from.reductions) {
    to.reductions.push_back({combiner, copy(term), copy(initial)});
  }
}

void copy_stores(const Compute& from, Compute& to, BodyCopier& copy) {
  for (const Store& store : from.stores) {
    to.stores.push_back({store.tensor, copy(store.indices), copy(store.guard), copy(store.value), copy(store.shifts),
                         store.predicate ? std::optional(copy(*store.predicate)) : std::nullopt});
  }
}

Compute change_axes(const Compute& compute, std::vector<Axis> axes, std::vector<Expr> values, const Condition& exists) {
  Compute result{.axes = std::move(axes), .sources = compute.sources};
  BodyCopier copy(compute.body, result.body, std::move(values), exists);
  copy_reductions(compute, result, copy);
  copy_stores(compute, result, copy);
  for (Store& store : result.stores) store.guard &= exists;
  return result;
}

void for_each_expr(const Compute& compute, const std::function<void(const Expr&)>& visit) {
  const auto visit_all = [&](const std::vector<Expr>& exprs) {
    for (const Expr& expr : exprs) visit(expr);
  };
  for (ScalarId id : compute.body.needed_by(compute.roots())) {
    visit_all(compute.body[id].indices);
    visit_all(compute.body[id].guard.margins());
  }
  for (const Store& store : compute.stores) {
    visit_all(store.indices);
    visit_all(store.guard.margins());
  }
  visit_all(compute.domain.margins());
  visit_all(compute.unpadded.margins());
}

}  // namespace steppe::ir
