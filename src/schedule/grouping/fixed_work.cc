#include "schedule/grouping/fixed_work.h"

#include <algorithm>
#include <set>
#include <utility>

#include "ir/axis_sizes.h"
#include "schedule/grouping/pack_weights.h"

namespace steppe::schedule {
namespace {

using ir::TensorId;

double bytes_of(const ir::Graph& graph, const std::vector<TensorId>& tensors) {
  double bytes = 0;
  for (TensorId tensor : std::set(tensors.begin(), tensors.end()))
    bytes += static_cast<double>(graph.type_of(tensor).byte_size());
  return bytes;
}

// A broadcast is cheaper to make again than to keep.
bool may_run_once(const ir::Graph& graph, const ir::Node& node) {
  constexpr double kMostGrowth = 2;
  constexpr double kSmallBytes = 64 << 10;
  const auto* call = std::get_if<ir::Call>(&node);
  if (call != nullptr && (call->routine.has_effect || call->routine.name == "callback")) return false;
  if (const auto* compute = std::get_if<ir::Compute>(&node); compute != nullptr && has_varying_sizes(graph, *compute))
    return false;
  return bytes_of(graph, writes_of(node)) <= (kMostGrowth * bytes_of(graph, reads_of(node))) + kSmallBytes;
}

// Whether each node is outside all loops and choices, and no bracket of one.
std::vector<bool> find_outermost(const ir::Graph& graph) {
  std::vector<bool> is_outermost;
  int depth = 0;
  for (const ir::Node& node : graph.nodes) {
    const auto* control = std::get_if<ir::Control>(&node);
    is_outermost.push_back(depth == 0 && control == nullptr);
    if (control != nullptr) depth += control->depth_change();
  }
  return is_outermost;
}

// Starts from all computed tensors, and drops those with a writer that must run in each call.
void mark_fixed(ir::Graph& graph, const std::vector<bool>& is_outermost) {
  for (const ir::Node& node : graph.nodes) {
    for (TensorId tensor : writes_of(node)) graph.tensors[tensor].is_fixed = true;
  }
  for (TensorId result : graph.results) graph.tensors[result].is_fixed = false;
  for (const ir::Node& node : graph.nodes) {
    const auto* control = std::get_if<ir::Control>(&node);
    for (TensorId tensor : control == nullptr ? std::vector<TensorId>{} : control->operands)
      graph.tensors[tensor].is_fixed = false;
  }
  const auto is_fixed = [&](TensorId tensor) { return graph.tensors[tensor].is_fixed; };
  const auto is_known = [&](TensorId tensor) { return is_fixed(tensor) || graph.tensors[tensor].constant; };
  for (bool changes = true; std::exchange(changes, false);) {
    for (size_t i = 0; i < graph.nodes.size(); ++i) {
      const ir::Node& node = graph.nodes[i];
      const std::vector<TensorId> written = writes_of(node);
      if (std::ranges::none_of(written, is_fixed)) continue;
      if (is_outermost[i] && std::ranges::all_of(written, is_fixed) && std::ranges::all_of(reads_of(node), is_known) &&
          may_run_once(graph, node))
        continue;
      for (TensorId tensor : written) graph.tensors[tensor].is_fixed = false;
      changes = true;
    }
  }
}

}  // namespace

bool needs_only_fixed(const ir::Graph& graph, std::span<const TensorId> reads) {
  const auto is_fixed = [&](TensorId tensor) { return graph.tensors[tensor].is_fixed; };
  return std::ranges::any_of(reads, is_fixed) && std::ranges::all_of(reads, [&](TensorId tensor) {
           return is_fixed(tensor) || graph.tensors[tensor].constant;
         });
}

ir::Graph separate_fixed_work(ir::Graph graph, const Machine& machine) {
  if (std::ranges::none_of(graph.tensors, &ir::Tensor::is_fixed)) return graph;
  const std::vector<bool> is_outermost = find_outermost(graph);
  mark_fixed(graph, is_outermost);
  std::vector<ir::Node> others;
  std::vector<ir::Node> nodes = std::exchange(graph.nodes, {});
  for (ir::Node& node : nodes) {
    const std::vector<TensorId> written = writes_of(node);
    const bool is_fixed = !written.empty() && graph.tensors[written[0]].is_fixed;
    auto* compute = std::get_if<ir::Compute>(&node);
    if (!is_fixed && compute != nullptr && compute->is_contraction()) pack_weights(graph, *compute, machine);
    (is_fixed ? graph.nodes : others).push_back(std::move(node));
  }
  std::ranges::move(others, std::back_inserter(graph.nodes));
  return graph;
}

}  // namespace steppe::schedule
