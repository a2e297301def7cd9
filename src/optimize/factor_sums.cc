#include <algorithm>
#include <utility>

#include "optimize/passes.h"
#include "optimize/table.h"

namespace steppe::optimize {
namespace {

using ir::AxisSet;
using ir::Compute;
using ir::Scalar;
using ir::ScalarId;

// Below this many terms, one more kernel costs more than it can save.
constexpr double kMinVolume = 4096;
// Each sum done apart runs at the speed of its loads, well below that of a register tile.
constexpr double kMinGain = 3;
constexpr size_t kMaxFactors = 16;

std::vector<ScalarId> factors_of(const ir::Body& body, ScalarId product) {
  std::vector<ScalarId> factors{product};
  for (size_t i = 0; i < factors.size() && factors.size() < kMaxFactors;) {
    const Scalar& scalar = body[factors[i]];
    if (scalar.is(ScalarOp::kMultiply)) {
      factors[i] = scalar.operands[0];
      factors.push_back(scalar.operands[1]);
    } else {
      ++i;
    }
  }
  return factors;
}

// Leaves out the padding's terms, so that a padded splat is a plain one.
Compute without_padding(const Compute& compute) {
  Compute result{.axes = compute.axes, .sources = compute.sources};
  const ir::Condition domain = compute.domain & compute.unpadded;
  ir::BodyCopier copy_term(compute.body, result.body, result.variables());
  copy_term.replace_with([&](ScalarId id) -> std::optional<ScalarId> {
    if (compute.body[id].kind != Scalar::Kind::kHolds || !domain.implies(compute.body[id].guard)) return std::nullopt;
    return result.body.constant(ElementType::kBool, 1);
  });
  copy_reductions(compute, result, copy_term);
  result.domain = domain;
  result.unpadded = {};
  ir::BodyCopier copy(compute.body, result.body, result.variables());
  copy_stores(compute, result, copy);
  return result;
}

// One sum of a product, where the domain's margins count as factors that are 0 or 1.
class Sum {
 public:
  explicit Sum(const Compute& compute)
      : compute_(without_padding(compute)), factors_(factors_of(compute_.body, compute_.reductions[0].term)) {}

  // The reduction axes that are best summed first, or none.
  AxisSet best_inner_axes(double largest_table) const {
    AxisSet best = 0;
    double least = compute_.volume() / kMinGain;
    for (int axis = 0; axis < compute_.axis_count(); ++axis) {
      if (!compute_.axes[axis].is_reduction) continue;
      const AxisSet touched = reach_of(index::axis_bit(axis), false);
      // Axes that nothing else needs are summed in the same pass.
      const AxisSet inner = touched & compute_.reduction_axes() & ~reach_of(index::axis_bit(axis), true);
      const double work = compute_.volume(touched) + compute_.volume(~inner);
      if (work < least && compute_.volume(touched & ~inner) <= largest_table) {
        least = work;
        best = inner;
      }
    }
    return best;
  }

  // Adds the inner sum to the graph, and gives the outer one.
  Compute split(ir::Graph& graph, AxisSet inner_axes) const {
    Table table(compute_, reach_of(inner_axes, false) & ~inner_axes, inner_axes);
    ir::BodyCopier copy_inner = table.copier();
    Compute outer{.sources = compute_.sources};
    std::vector<ir::Expr> axes;
    axes.reserve(compute_.axes.size());
    for (int i = 0; i < compute_.axis_count(); ++i) {
      axes.push_back(index::contains(inner_axes, i) ? 0 : outer.add_axis(compute_.axes[i]));
    }
    ir::BodyCopier copy_outer(compute_.body, outer.body, axes);

    for (const ir::Expr& margin : compute_.domain.margins()) {
      ir::Condition bound;
      bound.require(margin);
      const bool is_inner = (margin.axes() & inner_axes) != 0;
      (is_inner ? table.compute().domain : outer.domain) &= (is_inner ? copy_inner : copy_outer)(bound);
    }
    const ElementType type = compute_.body[factors_[0]].type;
    ir::Body& inner_body = table.compute().body;
    std::optional<ScalarId> inner_term;
    for (ScalarId factor : factors_) {
      if ((compute_.body[factor].axes & inner_axes) == 0) continue;
      inner_term =
          inner_term ? inner_body.apply(ScalarOp::kMultiply, {*inner_term, copy_inner(factor)}) : copy_inner(factor);
    }
    const ir::TensorId sums =
        table.finish(graph, table.compute().reduce(ScalarOp::kAdd, inner_term.value_or(inner_body.number(type, 1))));

    ScalarId term = graph.load(outer, sums, copy_outer(table.indices()));
    for (ScalarId factor : factors_) {
      if ((compute_.body[factor].axes & inner_axes) != 0) continue;
      term = outer.body.apply(ScalarOp::kMultiply, {term, copy_outer(factor)});
    }
    const ScalarId total = outer.reduce(ScalarOp::kAdd, term);
    copy_outer.replace_with([&](ScalarId id) {
      return compute_.body[id].kind == Scalar::Kind::kReduced ? std::optional(total) : std::nullopt;
    });
    copy_stores(compute_, outer, copy_outer);
    return outer;
  }

 private:
  // The axes of the factors that vary with `axes`, or of the other factors.
  AxisSet reach_of(AxisSet axes, bool others) const {
    AxisSet reach = others ? 0 : axes;
    const auto add = [&](AxisSet factor) { reach |= ((factor & axes) == 0) == others ? factor : 0; };
    for (ScalarId factor : factors_) add(compute_.body[factor].axes);
    for (const ir::Expr& margin : compute_.domain.margins()) add(margin.axes());
    return reach;
  }

  Compute compute_;
  std::vector<ScalarId> factors_;
};

bool is_large_sum(const Compute& compute) {
  return compute.reductions.size() == 1 && compute.reductions[0].combiner == ScalarOp::kAdd &&
         compute.volume() >= kMinVolume;
}

}  // namespace

ir::Graph factor_sums(ir::Graph graph) {
  for (ir::Node& node : std::exchange(graph.nodes, {})) {
    auto* compute = std::get_if<Compute>(&node);
    while (compute != nullptr && is_large_sum(*compute)) {
      const Sum sum(*compute);
      const AxisSet inner_axes = sum.best_inner_axes(largest_table(graph, *compute));
      if (inner_axes == 0) break;
      *compute = sum.split(graph, inner_axes);
    }
    graph.nodes.push_back(std::move(node));
  }
  return graph;
}

}  // namespace steppe::optimize
