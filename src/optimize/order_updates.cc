#include <algorithm>
#include <set>

#include "optimize/passes.h"
#include "optimize/updates.h"

namespace steppe::optimize {
namespace {

using ir::TensorId;

// Takes the nodes in their order, but holds back a copy while its source has other readers to come.
class Orderer {
 public:
  explicit Orderer(const ir::Graph& graph)
      : graph_(graph),
        copied_(find_updated_copies(graph)),
        reads_(graph.nodes.size()),
        followers_(graph.nodes.size()),
        waits_for_(graph.nodes.size()),
        readers_left_(graph.tensors.size()) {}

  std::vector<size_t> run() && {
    if (std::ranges::none_of(copied_, [](const auto& source) { return source.has_value(); })) return {};
    size_t begin = 0;
    for (size_t i = 0; i < graph_.nodes.size(); ++i) {
      if (!std::holds_alternative<ir::Control>(graph_.nodes[i])) continue;
      order_between(begin, i);
      order_.push_back(i);
      begin = i + 1;
    }
    order_between(begin, graph_.nodes.size());
    return std::move(order_);
  }

 private:
  void link(size_t begin, size_t end) {
    constexpr TensorId kEffects = -1;
    std::map<TensorId, std::vector<size_t>> writers;
    for (size_t i = begin; i < end; ++i) {
      const ir::Node& node = graph_.nodes[i];
      for (TensorId tensor : reads_of(node)) reads_[i].insert(tensor);
      for (TensorId tensor : reads_[i]) ++readers_left_[tensor];
      // Writers of one tensor keep their order, so it is enough to follow the last.
      std::vector<TensorId> written = writes_of(node);
      const auto* call = std::get_if<ir::Call>(&node);
      if (call != nullptr && call->routine.has_effect) written.push_back(kEffects);
      std::set<TensorId> needed = reads_[i];
      needed.insert(written.begin(), written.end());
      for (TensorId tensor : needed) {
        if (writers[tensor].empty()) continue;
        followers_[writers[tensor].back()].push_back(i);
        ++waits_for_[i];
      }
      for (TensorId tensor : written) writers[tensor].push_back(i);
    }
  }

  void order_between(size_t begin, size_t end) {
    link(begin, end);
    std::set<size_t> ready;
    std::set<size_t> held;
    std::map<TensorId, size_t> held_for;
    const auto release = [&](size_t node) {
      const bool is_early = copied_[node] && readers_left_[*copied_[node]] > 1;
      if (is_early) held_for[*copied_[node]] = node;
      (is_early ? held : ready).insert(node);
    };
    for (size_t i = begin; i < end; ++i) {
      if (waits_for_[i] == 0) release(i);
    }
    while (!ready.empty() || !held.empty()) {
      std::set<size_t>& from = ready.empty() ? held : ready;
      const size_t node = order_.emplace_back(from.extract(from.begin()).value());
      for (TensorId tensor : reads_[node]) {
        const bool is_free = --readers_left_[tensor] == 1 && held_for.contains(tensor);
        if (is_free && held.erase(held_for[tensor]) != 0) ready.insert(held_for[tensor]);
      }
      for (size_t follower : followers_[node]) {
        if (--waits_for_[follower] == 0) release(follower);
      }
    }
  }

  const ir::Graph& graph_;
  std::vector<std::optional<TensorId>> copied_;
  std::vector<std::set<TensorId>> reads_;
  std::vector<std::vector<size_t>> followers_;
  std::vector<int> waits_for_;
  std::vector<int> readers_left_;
  std::vector<size_t> order_;
};

}  // namespace

ir::Graph order_updates(ir::Graph graph) {
  const std::vector<size_t> order = Orderer(graph).run();
  if (order.empty()) return graph;
  std::vector<ir::Node> nodes;
  nodes.reserve(order.size());
  for (size_t i : order) nodes.push_back(std::move(graph.nodes[i]));
  graph.nodes = std::move(nodes);
  return graph;
}

}  // namespace steppe::optimize
