#include <tuple>
#include <utility>

#include "optimize/liveness.h"
#include "optimize/passes.h"

namespace steppe::optimize {
namespace {

using ir::Control;
using ir::TensorId;
using Kind = Control::Kind;

// Tensors that share memory. One of them stands for all.
struct Storage {
  Moments live;
  bool is_read_only = false;  // an argument, a constant, or kept from call to call
  bool holds_result = false;
};

class StorageSharer {
 public:
  explicit StorageSharer(ir::Graph graph) : graph_(std::move(graph)), changes_(graph_.tensors.size()) {
    for (Moments& live : find_liveness(graph_)) {
      const ir::Tensor& tensor = graph_.tensors[storages_.size()];
      storages_.push_back({std::move(live), tensor.constant != nullptr || tensor.is_fixed});
    }
    for (TensorId argument : graph_.arguments) storages_[argument].is_read_only = true;
    for (TensorId result : graph_.results) storages_[result].holds_result = true;
    std::vector<std::vector<const Control*>> open;
    for (const ir::Node& node : graph_.nodes) {
      for (TensorId tensor : writes_of(node)) ++changes_[tensor];
      if (const auto* compute = std::get_if<ir::Compute>(&node)) {
        if (const auto source = copied_by(graph_, *compute)) copies_.emplace_back(*source, compute->stores[0].tensor);
      } else if (const auto* control = std::get_if<Control>(&node)) {
        if (control->opens()) open.emplace_back();
        open.back().push_back(control);
        if (!control->closes()) continue;
        note_brackets(open.back(), 2 * (&node - graph_.nodes.data()));
        open.pop_back();
      }
    }
  }

  // The order of these steps is that of what they save.
  ir::Graph run() && {
    for (const auto& [from, to] : copies_) {
      if (changes_[to] == 1 && !storages_[to].holds_result) join(from, to);
    }
    for (const auto& [first, second] : inseparable_) join(first, second);
    for (const auto& [variable, next, moment] : carried_) {
      try_join(variable, next);
      // If they stay apart, the variable is written as the body ends.
      storages_[root(variable)].live.add(moment, moment);
    }
    for (const auto& [from, to] : copies_) try_join(from, to);
    for (auto& [argument, result] : graph_.donations) {
      if (result && !try_donate(graph_.arguments[argument], graph_.results[*result])) result.reset();
    }
    for (const auto& [from, to] : copies_) try_join(from, to);
    for (TensorId tensor = 0; tensor < std::ssize(graph_.tensors); ++tensor)
      graph_.tensors[tensor].storage = root(tensor);
    replace_copies();
    return std::move(graph_);
  }

 private:
  void note_brackets(const std::vector<const Control*>& controls, int64_t last_moment) {
    const Control& start = *controls.front();
    const Control& end = *controls.back();
    for (size_t i = 0; i < end.results.size(); ++i) {
      if (start.kind == Kind::kLoop) {
        inseparable_.insert(inseparable_.end(),
                            {{start.operands[i], end.results[i]}, {start.results[i], end.results[i]}});
        carried_.emplace_back(start.results[i], end.operands[i], last_moment);
        ++changes_[start.operands[i]];
        ++changes_[end.operands[i]];
        continue;
      }
      for (const Control* branch_end : std::span(controls).subspan(1)) {
        inseparable_.emplace_back(branch_end->operands[i], end.results[i]);
        ++changes_[branch_end->operands[i]];
      }
    }
  }

  TensorId root(TensorId tensor) {
    while (graph_.tensors[tensor].storage != tensor) {
      TensorId& parent = graph_.tensors[tensor].storage;
      tensor = parent = graph_.tensors[parent].storage;
    }
    return tensor;
  }

  void join(TensorId first, TensorId second) {
    first = root(first);
    second = root(second);
    if (first == second) return;
    if (storages_[second].is_read_only && !storages_[first].is_read_only) std::swap(first, second);
    Storage& kept = storages_[first];
    Storage& other = storages_[second];
    if (other.live.size() > kept.live.size()) std::swap(kept.live, other.live);
    kept.live.add(other.live);
    kept.holds_result = kept.holds_result || other.holds_result;
    graph_.tensors[second].storage = first;
  }

  void try_join(TensorId first, TensorId second) {
    const Storage& one = storages_[root(first)];
    const Storage& other = storages_[root(second)];
    if (one.is_read_only || other.is_read_only || (one.holds_result && other.holds_result)) return;
    if (!one.live.meets(other.live)) join(first, second);
  }

  bool try_donate(TensorId argument, TensorId result) {
    Storage& given = storages_[root(argument)];
    if (given.live.meets(storages_[root(result)].live)) return false;
    join(argument, result);
    given.is_read_only = false;
    return true;
  }

  bool is_shared(TensorId first, TensorId second) const {
    return graph_.tensors[first].storage == graph_.tensors[second].storage;
  }

  // No next value lies in another's variable, so the order of the copies that end a loop does not matter.
  void replace_copies() {
    for (ir::Node& node : std::exchange(graph_.nodes, {})) {
      if (const auto* compute = std::get_if<ir::Compute>(&node)) {
        const std::optional<TensorId> source = copied_by(graph_, *compute);
        if (source && is_shared(*source, compute->stores[0].tensor)) continue;
      }
      const auto* control = std::get_if<Control>(&node);
      for (size_t i = 0; control != nullptr && control->kind == Kind::kRepeat && i < control->results.size(); ++i) {
        if (!is_shared(control->operands[i], control->results[i])) {
          graph_.add_copy(control->operands[i], control->results[i], control->source);
        }
      }
      graph_.nodes.push_back(std::move(node));
    }
  }

  using Pairs = std::vector<std::pair<TensorId, TensorId>>;

  ir::Graph graph_;
  std::vector<Storage> storages_;
  std::vector<int> changes_;  // its writers, and the controls that hand it on
  Pairs copies_;
  Pairs inseparable_;
  std::vector<std::tuple<TensorId, TensorId, int64_t>> carried_;  // a variable, its next value, and the end of the body
};

}  // namespace

ir::Graph share_storage(ir::Graph graph) { return StorageSharer(std::move(graph)).run(); }

}  // namespace steppe::optimize
