#include <array>
#include <limits>
#include <utility>

#include "ir/axis_sizes.h"
#include "optimize/checked_rewrite.h"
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
// What a check of the results costs besides its passes over them: three more kernels, of which one is never run.
constexpr double kCheckWork = 1 << 14;
constexpr double kCheckPasses = 2;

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

// An inner sum to take out of a sum.
struct Cut {
  AxisSet summed = 0;
  AxisSet reach = 0;  // all the axes that it varies with
  // The part of the product that it adds up. Without one it counts the terms.
  std::optional<ScalarId> part;
  // A factor that meets a whole inner sum can give what no term does: NaN from a sum without terms, infinity from
  // terms of both signs, or an overflow. Each of those leaves a result that is not finite.
  bool needs_check = false;
  double work = 0;
};

// One sum of a product, where the domain's margins count as factors that are 0 or 1.
class Sum {
 public:
  explicit Sum(const Compute& compute) : compute_(without_padding(compute)), term_(compute_.reductions[0].term) {}

  std::optional<Cut> best_cut(double largest_table) const {
    std::optional<Cut> best;
    double least = compute_.volume() / kMinGain;
    for (int axis = 0; axis < compute_.axis_count(); ++axis) {
      if (!compute_.axes[axis].is_reduction) continue;
      for (const bool keeps_terms_whole : {true, false}) {
        const Cut cut = cut_along(index::axis_bit(axis), keeps_terms_whole);
        if (cut.work < least && compute_.volume(cut.reach & ~cut.summed) <= largest_table) {
          least = cut.work;
          best = cut;
        }
      }
    }
    return best;
  }

  // Adds the inner sum to the graph, and gives the outer one.
  Compute split(ir::Graph& graph, const Cut& cut) const {
    Table table(compute_, cut.reach & ~cut.summed, cut.summed);
    ir::BodyCopier copy_inner = table.copier();
    Compute outer{.sources = compute_.sources};
    std::vector<ir::Expr> axes;
    axes.reserve(compute_.axes.size());
    for (int i = 0; i < compute_.axis_count(); ++i) {
      axes.push_back(index::contains(cut.summed, i) ? 0 : outer.add_axis(compute_.axes[i]));
    }
    ir::BodyCopier copy_term(compute_.body, outer.body, axes);

    for (const ir::Expr& margin : compute_.domain.margins()) {
      ir::Condition bound;
      bound.require(margin);
      const bool is_inner = (margin.axes() & cut.summed) != 0;
      (is_inner ? table.compute().domain : outer.domain) &= (is_inner ? copy_inner : copy_term)(bound);
    }
    const ScalarId inner_term =
        cut.part ? copy_inner(*cut.part) : table.compute().body.number(compute_.body[term_].type, 1);
    const ir::TensorId sums = table.finish(graph, table.compute().reduce(ScalarOp::kAdd, inner_term));

    const ScalarId inner_sum = graph.load(outer, sums, copy_term(table.indices()));
    if (cut.part) copy_term.replace(*cut.part, inner_sum);
    const ScalarId term = copy_term(term_);
    const ScalarId total =
        outer.reduce(ScalarOp::kAdd, cut.part ? term : outer.body.apply(ScalarOp::kMultiply, {term, inner_sum}));
    ir::BodyCopier copy(compute_.body, outer.body, std::move(axes));
    copy.replace_with([&](ScalarId id) {
      return compute_.body[id].kind == Scalar::Kind::kReduced ? std::optional(total) : std::nullopt;
    });
    copy_stores(compute_, outer, copy);
    return outer;
  }

 private:
  // The product keeps its brackets, since another order could overflow or underflow.
  Cut cut_along(AxisSet axis, bool keeps_terms_whole) const {
    const ir::Body& body = compute_.body;
    const auto varies = [&](ScalarId id) { return (body[id].axes & axis) != 0; };
    Cut cut{.reach = axis};
    AxisSet others = 0;
    if (keeps_terms_whole || varies(term_)) {
      ScalarId part = term_;
      while (!keeps_terms_whole && body[part].is(ScalarOp::kMultiply)) {
        const std::vector<ScalarId>& factors = body[part].operands;
        if (varies(factors[0]) == varies(factors[1])) break;
        others |= body[factors[varies(factors[0]) ? 1 : 0]].axes;
        part = factors[varies(factors[0]) ? 0 : 1];
      }
      cut.part = part;
      cut.reach |= body[part].axes;
      cut.needs_check = part != term_;
    } else {
      others = body[term_].axes;
    }
    for (const ir::Expr& margin : compute_.domain.margins()) {
      const bool is_inner = (margin.axes() & axis) != 0;
      (is_inner ? cut.reach : others) |= margin.axes();
      cut.needs_check = cut.needs_check || (is_inner && !cut.part);
    }
    cut.needs_check = cut.needs_check && is_float(body[term_].type);
    // Axes that nothing else needs are summed in the same pass.
    cut.summed = cut.reach & compute_.reduction_axes() & ~others;
    cut.work = compute_.volume(cut.reach) + compute_.volume(~cut.summed);
    if (cut.needs_check) cut.work += kCheckWork + (kCheckPasses * compute_.volume(compute_.output_axes()));
    return cut;
  }

  Compute compute_;
  ScalarId term_;
};

bool is_large_sum(const Compute& compute) {
  return compute.reductions.size() == 1 && compute.reductions[0].combiner == ScalarOp::kAdd &&
         compute.volume() >= kMinVolume;
}

void add_factored(ir::Graph& graph, Compute compute, bool is_checked);

// Takes the factored sums if all are finite, and otherwise adds up the terms as they stand.
void add_factored_and_checked(ir::Graph& graph, Compute compute) {
  const ElementType type = compute.body[compute.reductions[0].term].type;
  const std::array sum{compute.body.reduced(0, type)};
  const Compute apart = storing_apart(graph, compute, sum);
  const ir::TensorId factored = apart.stores[0].tensor;
  add_factored(graph, apart, true);

  Compute check{.sources = compute.sources};
  const ScalarId element = graph.load(check, factored, check.add_axes(graph.type_of(factored).shape, true));
  const double largest =
      type == ElementType::kFloat64 ? std::numeric_limits<double>::max() : std::numeric_limits<float>::max();
  const ScalarId fails = exceeds_anywhere(check, element, largest);
  add_checked(graph, compute, sum, graph.define({ElementType::kInt32, {}}, check, {}, fails), [&] {
    const ir::TensorId kept = graph.add_tensor(graph.type_of(factored));
    graph.add_copy(factored, kept, compute.sources[0]);
    return std::vector{kept};
  });
}

void add_factored(ir::Graph& graph, Compute compute, bool is_checked) {
  while (is_large_sum(compute)) {
    const Sum sum(compute);
    const std::optional<Cut> cut = sum.best_cut(largest_table(graph, compute));
    // A check would read what lies past the sizes.
    if (!cut || (cut->needs_check && has_varying_sizes(graph, compute))) break;
    if (cut->needs_check && !is_checked) {
      add_factored_and_checked(graph, std::move(compute));
      return;
    }
    compute = sum.split(graph, *cut);
  }
  graph.nodes.emplace_back(std::move(compute));
}

}  // namespace

ir::Graph factor_sums(ir::Graph graph) {
  for (ir::Node& node : std::exchange(graph.nodes, {})) {
    if (auto* compute = std::get_if<Compute>(&node)) {
      add_factored(graph, std::move(*compute), false);
    } else {
      graph.nodes.push_back(std::move(node));
    }
  }
  return graph;
}

}  // namespace steppe::optimize
