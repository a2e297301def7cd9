#include "schedule/analysis/rewrite.h"

#include "schedule/analysis/flatten.h"

namespace steppe::schedule {

using ir::Compute;
using ir::Expr;
using ir::ScalarId;

Compute with_loads(const Compute& from, Compute to, std::vector<Expr> places, const LoadRewriter& rewrite) {
  ir::BodyCopier copy(from.body, to.body, std::move(places));
  copy.replace_with([&](ScalarId id) {
    return from.body[id].kind == ir::Scalar::Kind::kLoad ? rewrite(from.body[id], to.body, copy) : std::nullopt;
  });
  copy_reductions(from, to, copy);
  copy_stores(from, to, copy);
  return to;
}

Compute with_loads(const Compute& from, const LoadRewriter& rewrite) {
  return with_loads(from, {.axes = from.axes, .sources = from.sources}, from.variables(), rewrite);
}

void replace_sums(ir::BodyCopier& copy, const Compute& from, std::function<ScalarId(int)> sum_of) {
  copy.replace_with([&body = from.body, sum_of = std::move(sum_of)](ScalarId id) {
    return body[id].kind == ir::Scalar::Kind::kReduced ? std::optional(sum_of(body[id].source)) : std::nullopt;
  });
}

Compute combine_parts(const Compute& flat, std::span<const ir::TensorId> sums, const Expr& offset, const Expr& stride,
                      int parts) {
  Compute combine{.sources = flat.sources};
  std::vector<Expr> axes;
  axes.reserve(flat.axes.size());
  for (const ir::Axis& axis : flat.axes)
    axes.push_back(axis.is_reduction ? 0 : combine.add_axis(ir::Axis::of(axis.end())));
  const Expr place = substitute(offset, axes) + combine.add_axis(parts, true) * stride;
  std::vector<ScalarId> totals;
  totals.reserve(sums.size());
  for (const auto& [combiner, term, initial] : flat.reductions)
    totals.push_back(combine.reduce(*combiner, combine.body.load(sums[totals.size()], flat.body[term].type, {place})));
  ir::BodyCopier copy(flat.body, combine.body, std::move(axes));
  replace_sums(copy, flat, [&](int i) { return totals[i]; });
  copy_stores(flat, combine, copy);
  return merge_axes(std::move(combine));
}

}  // namespace steppe::schedule
