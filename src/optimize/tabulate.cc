#include <algorithm>
#include <utility>

#include "optimize/passes.h"
#include "optimize/table.h"

namespace steppe::optimize {
namespace {

using ir::Compute;
using ir::ScalarId;

// A table must save more than its load costs, and more in all than a launch.
constexpr int kMinCost = 12;
constexpr double kMinRepeats = 4;
constexpr double kMinSaving = 1 << 18;

class Tabulator {
 public:
  Tabulator(ir::Graph& graph, const Compute& compute)
      : graph_(graph), compute_(compute), largest_table_(largest_table(graph, compute)) {}

  // Looks from the roots down, so that each table holds as much of the work as it can.
  Compute run() && {
    Compute result{.axes = compute_.axes, .sources = compute_.sources};
    ir::BodyCopier copy(compute_.body, result.body, result.variables());
    double evaluations = compute_.volume();
    copy.replace_with([&](ScalarId id) -> std::optional<ScalarId> {
      if (!is_worth_a_table(id, evaluations)) return std::nullopt;
      Table table(compute_, compute_.body[id].axes);
      const ir::TensorId tensor = table.finish(graph_, table.copier()(id));
      return graph_.load(result, tensor, table.indices());
    });
    copy_reductions(compute_, result, copy);
    if (!compute_.is_scan()) evaluations = compute_.volume(compute_.output_axes());
    copy_stores(compute_, result, copy);
    return result;
  }

 private:
  bool is_worth_a_table(ScalarId id, double evaluations) const {
    const ir::AxisSet axes = compute_.body[id].axes;
    const double entries = compute_.volume(axes);
    // What varies with no axis leaves the loops anyway.
    if (axes == 0 || entries * kMinRepeats > evaluations || entries > largest_table_) return false;
    const int cost = cost_of(compute_.body, std::span(&id, 1)) + (hides_wide_values(id) ? kMinCost : 0);
    return cost >= kMinCost && cost * evaluations >= kMinSaving && !reads_stored_value(id);
  }

  // Those would halve the lanes of a whole reduction.
  bool hides_wide_values(ScalarId value) const {
    const auto is_wide = [&](ScalarId id) {
      return size_of(compute_.body[id].type) > 4 && compute_.body[id].axes != 0;
    };
    return !compute_.reductions.empty() && !is_wide(value) &&
           std::ranges::any_of(compute_.body.needed_by(std::span(&value, 1)), is_wide);
  }

  bool reads_stored_value(ScalarId value) const {
    return std::ranges::any_of(compute_.body.needed_by(std::span(&value, 1)), [&](ScalarId id) {
      const ir::Scalar& scalar = compute_.body[id];
      return scalar.kind == ir::Scalar::Kind::kLoad &&
             std::ranges::count(compute_.stores, scalar.source, &ir::Store::tensor) != 0;
    });
  }

  ir::Graph& graph_;
  const Compute& compute_;
  double largest_table_;
};

}  // namespace

ir::Graph tabulate(ir::Graph graph) {
  for (ir::Node& node : std::exchange(graph.nodes, {})) {
    const auto* compute = std::get_if<Compute>(&node);
    if (compute != nullptr && !compute->axes.empty()) node = Tabulator(graph, *compute).run();
    graph.nodes.push_back(std::move(node));
  }
  return graph;
}

}  // namespace steppe::optimize
