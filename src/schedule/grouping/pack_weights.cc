#include "schedule/grouping/pack_weights.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "base/arithmetic.h"
#include "ir/axis_sizes.h"
#include "schedule/grouping/fixed_work.h"

namespace steppe::schedule {
namespace {

using index::contains;
using ir::Compute;
using ir::Expr;
using ir::Scalar;
using ir::ScalarId;

std::vector<ir::TensorId> tensors_for(const Compute& compute, ScalarId value) {
  std::vector<int> ids = compute.loads_for(std::span(&value, 1));
  for (int& id : ids) id = compute.body[id].source;
  return ids;
}

// The offset of the largest load that a value needs.
Expr main_offset(const ir::Graph& graph, const Compute& compute, ScalarId value) {
  const std::vector<ScalarId> loads = compute.loads_for(std::span(&value, 1));
  if (loads.empty()) return 0;
  const Scalar& load =
      compute.body[std::ranges::max(loads, {}, [&](ScalarId id) { return compute.volume(compute.body[id].axes); })];
  return index::flatten(load.indices, graph.type_of(load.source).shape);
}

class WeightPacker {
 public:
  WeightPacker(ir::Graph& graph, Compute compute, int weights)
      : graph_(graph), compute_(std::move(compute)), operand_(weights) {}

  // A window or a narrow source would make the table much larger than what it is made from.
  bool is_affordable() const {
    constexpr double kMostGrowth = 2;
    double bytes = 0;
    for (ir::TensorId tensor : tensors_for(compute_, weights()))
      bytes += static_cast<double>(graph_.type_of(tensor).byte_size());
    return compute_.volume(body()[weights()].axes) * size_of(body()[narrow_weights()].type) <= kMostGrowth * bytes;
  }

  // Whether a call's sizes pick some of the weights, as they do of a table of positions.
  bool varies() const {
    const std::vector<Expr> sizes = axis_sizes(graph_, compute_);
    for (int axis = 0; axis < compute_.axis_count(); ++axis) {
      if (contains(body()[weights()].axes, axis) && !sizes[axis].is_constant()) return true;
    }
    const ScalarId value = weights();
    return std::ranges::any_of(body().needed_by(std::span(&value, 1)), [&](ScalarId id) {
      return std::ranges::any_of(body()[id].indices, &Expr::sizes) ||
             std::ranges::any_of(body()[id].guard.margins(), &Expr::sizes);
    });
  }

  // Whether each turn of a loop would gain: its few rows would not pay for packing, and the weights lie badly.
  bool serves_turns(const Machine& machine) const {
    constexpr double kMostRows = 128;
    constexpr double kLeastWeights = 1024;
    const ir::AxisSet axes = body()[weights()].axes;
    if (compute_.volume(~axes) > kMostRows || compute_.volume(axes) < kLeastWeights) return false;
    // With fewer rows, large weights are read as fast where they lie, and a short loop would only pay for the copy.
    constexpr double kLeastRows = 8;
    if (compute_.volume(~axes) < kLeastRows &&
        compute_.volume(axes) * size_of(body()[weights()].type) > machine.own_cache.bytes)
      return false;
    WeightPacker trial = *this;
    const std::optional<int> lane_axis = trial.cut_panels(machine);
    if (!lane_axis || trial.compute_.axes[*lane_axis].extent * size_of(body()[weights()].type) < machine.vector_bytes)
      return false;
    return trial.compute_.axis_count() > compute_.axis_count() ||
           main_offset(graph_, compute_, weights()).coefficient(*lane_axis) != 1;
  }

  Compute run(const Machine& machine) && {
    const std::optional<int> lane_axis = cut_panels(machine);
    const std::vector<int> order = table_order(lane_axis);
    const ScalarId stored = narrow_weights();
    Compute result{.axes = compute_.axes, .sources = compute_.sources};
    ir::BodyCopier copy_term(body(), result.body, result.variables());
    copy_term.replace(stored, tabulate(stored, order, result));
    copy_reductions(compute_, result, copy_term);
    ir::BodyCopier copy(body(), result.body, result.variables());
    copy_stores(compute_, result, copy);
    return result;
  }

 private:
  const ir::Body& body() const { return compute_.body; }
  ScalarId weights() const { return compute_.factors()[operand_]; }
  ScalarId signal() const { return compute_.factors()[1 - operand_]; }

  ScalarId narrow_weights() const {
    const Scalar& value = body()[weights()];
    const bool is_widened =
        value.is(ScalarOp::kConvert) && size_of(body()[value.operands[0]].type) < size_of(value.type);
    return is_widened ? value.operands[0] : weights();
  }

  // Gives the axis for the lanes: the result's innermost if the weights vary with it, or else their longest own one.
  std::optional<int> cut_panels(const Machine& machine) {
    const ir::Store& store = compute_.stores.back();
    const Expr stored_at = index::flatten(store.indices, graph_.type_of(store.tensor).shape);
    const ir::AxisSet own = ~body()[signal()].axes;
    const auto merit = [&](int axis) {
      return std::tuple(stored_at.coefficient(axis) == 1, contains(own, axis), compute_.axes[axis].extent);
    };
    std::optional<int> lane_axis;
    for (int axis = 0; axis < compute_.axis_count(); ++axis) {
      if (contains(body()[weights()].axes & compute_.output_axes(), axis) &&
          (!lane_axis || merit(axis) > merit(*lane_axis)))
        lane_axis = axis;
    }
    if (!lane_axis || !contains(own, *lane_axis)) return lane_axis;

    const int64_t lanes = machine.vector_bytes / size_of(body()[weights()].type);
    const int64_t extent = compute_.axes[*lane_axis].extent;
    const int64_t most = std::max(2, machine.vector_registers / 8);
    int64_t vectors = most;
    while (vectors > 1 && extent % (vectors * lanes) != 0) --vectors;
    // Among this many panels, one that is not full costs little.
    constexpr int64_t kManyPanels = 8;
    if (vectors == 1 && extent > kManyPanels * most * lanes) vectors = most;
    const int64_t panel = vectors * lanes;
    if (vectors == 1 || extent == panel) return lane_axis;
    Compute cut{.axes = compute_.axes};
    cut.axes[*lane_axis].extent = ceil_div(extent, panel);
    std::vector<Expr> values = cut.variables();
    values[*lane_axis] = values[*lane_axis] * panel + cut.add_axis(panel);
    compute_ = change_axes(compute_, cut.axes, values, ir::Condition::within(values[*lane_axis], extent));
    return compute_.axis_count() - 1;
  }

  // The outputs, the reductions as the signal lies, and the lanes.
  std::vector<int> table_order(std::optional<int> lane_axis) const {
    const Expr offset = main_offset(graph_, compute_, signal());
    std::vector<int> order(compute_.axes.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](int axis) {
      return std::tuple(axis == lane_axis, compute_.axes[axis].is_reduction, -std::abs(offset.coefficient(axis)), axis);
    });
    return order;
  }

  // Adds a table of a value, and gives its element in `reader`.
  ScalarId tabulate(ScalarId value, const std::vector<int>& order, Compute& reader) {
    Compute table{.sources = compute_.sources};
    std::vector<Expr> axes(compute_.axes.size());
    std::vector<Expr> indices;
    TensorType type{body()[value].type, {}};
    for (int axis : order) {
      if (!contains(body()[value].axes, axis)) continue;
      const int64_t extent = type.shape.emplace_back(compute_.axes[axis].extent);
      axes[axis] = table.add_axis(extent);
      indices.push_back(index::axis(axis, extent));
    }
    const ScalarId element = ir::BodyCopier(body(), table.body, axes)(value);
    return graph_.load(reader, graph_.define(type, table, table.variables(), element), indices);
  }

  ir::Graph& graph_;
  Compute compute_;
  int operand_;
};

}  // namespace

void pack_weights(ir::Graph& graph, Compute& contraction, const Machine& machine) {
  const std::vector<ScalarId> factors = contraction.factors();
  for (int operand = 1; operand >= 0; --operand) {
    if (!needs_only_fixed(graph, tensors_for(contraction, factors[operand]))) continue;
    WeightPacker packer(graph, contraction, operand);
    if (packer.varies() || !packer.is_affordable()) return;
    contraction = std::move(packer).run(machine);
    graph.tensors.back().is_fixed = true;
    return;
  }
}

ir::Graph pack_weights_of_loops(ir::Graph graph, const Machine& machine) {
  // Of all tables together. Larger weights come from memory in each turn, however they lie.
  double room = 16 << 20;
  std::vector<size_t> loops;                           // where the open ones start
  std::vector<size_t> finished(graph.tensors.size());  // one past the last node that wrote it
  std::multimap<size_t, ir::Node> tables;
  std::vector<ir::Node> nodes = std::exchange(graph.nodes, {});
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (ir::TensorId tensor : writes_of(nodes[i])) finished[tensor] = i + 1;
    if (const auto* control = std::get_if<ir::Control>(&nodes[i])) {
      if (control->loop_change() > 0) loops.push_back(i);
      if (control->loop_change() < 0) loops.pop_back();
    }
    auto* compute = std::get_if<Compute>(&nodes[i]);
    if (loops.empty() || compute == nullptr || !compute->is_contraction() || compute->is_convolution) continue;
    for (int operand : {1, 0}) {
      const Scalar weights = compute->body[compute->factors()[operand]];
      if (!weights.is_plain_load() || graph.tensors[weights.source].is_fixed) continue;
      const auto loop = std::ranges::lower_bound(loops, finished[weights.source]);
      const double bytes = compute->volume(weights.axes) * size_of(weights.type);
      WeightPacker packer(graph, *compute, operand);
      if (loop == loops.end() || bytes > room || packer.varies() || !packer.is_affordable() ||
          !packer.serves_turns(machine))
        continue;
      room -= bytes;
      *compute = std::move(packer).run(machine);
      tables.emplace(*loop, std::move(std::exchange(graph.nodes, {}).at(0)));
      break;
    }
  }
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (auto [table, end] = tables.equal_range(i); table != end; ++table)
      graph.nodes.push_back(std::move(table->second));
    graph.nodes.push_back(std::move(nodes[i]));
  }
  return graph;
}

}  // namespace steppe::schedule
