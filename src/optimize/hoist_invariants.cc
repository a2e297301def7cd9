#include <algorithm>
#include <set>
#include <utility>

#include "optimize/passes.h"

namespace steppe::optimize {
namespace {

using ir::TensorId;
using Kind = ir::Control::Kind;
using Nodes = std::vector<ir::Node>;

// Smaller work costs less than keeping its result.
constexpr double kLeastVolume = 256;

// The tensors that may differ between turns of a loop, or must be written in each.
std::set<TensorId> find_changing(const Nodes& loop) {
  std::set<TensorId> changing;
  const auto is_changing = [&](TensorId tensor) { return changing.contains(tensor); };
  // A tensor's last writer can show that its first must stay too.
  for (std::optional<size_t> before; before != changing.size();) {
    before = changing.size();
    int depth = 0;
    for (const ir::Node& node : loop) {
      const auto* control = std::get_if<ir::Control>(&node);
      if (control != nullptr) depth += control->depth_change();
      if (control != nullptr) changing.insert(control->operands.begin(), control->operands.end());
      const auto* compute = std::get_if<ir::Compute>(&node);
      const std::vector<TensorId> written = writes_of(node);
      if (compute == nullptr || depth > 1 || compute->volume() < kLeastVolume ||
          std::ranges::any_of(written, is_changing) || std::ranges::any_of(reads_of(node), is_changing)) {
        changing.insert(written.begin(), written.end());
      }
    }
  }
  return changing;
}

}  // namespace

// Inner loops end first, so a compute can leave several.
ir::Graph hoist_invariants(ir::Graph graph) {
  std::vector<size_t> starts;
  for (ir::Node& node : std::exchange(graph.nodes, {})) {
    const auto* control = std::get_if<ir::Control>(&graph.nodes.emplace_back(std::move(node)));
    if (control != nullptr && control->kind == Kind::kLoop) starts.push_back(graph.nodes.size() - 1);
    if (control == nullptr || control->kind != Kind::kRepeat) continue;

    const auto start = graph.nodes.begin() + static_cast<std::ptrdiff_t>(starts.back());
    starts.pop_back();
    Nodes loop(std::make_move_iterator(start), std::make_move_iterator(graph.nodes.end()));
    graph.nodes.erase(start, graph.nodes.end());
    const std::set<TensorId> changing = find_changing(loop);
    Nodes rest;
    for (ir::Node& inner : loop) {
      const auto* compute = std::get_if<ir::Compute>(&inner);
      (compute != nullptr && !changing.contains(compute->stores[0].tensor) ? graph.nodes : rest)
          .push_back(std::move(inner));
    }
    std::ranges::move(rest, std::back_inserter(graph.nodes));
  }
  return graph;
}

}  // namespace steppe::optimize
