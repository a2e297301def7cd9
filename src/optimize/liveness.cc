#include "optimize/liveness.h"

#include <algorithm>

namespace steppe::optimize {
namespace {

using ir::TensorId;
using Kind = ir::Control::Kind;

// The program, a loop or one branch.
struct Scope {
  size_t parent = 0;
  int64_t entry = 0;  // the moment in the parent just before its loop or choice
  int64_t first = -1;
  int64_t last = 0;
  bool is_loop = false;
};

// Whether the tensor's memory could take any of the compute's results.
bool is_read_in_place(const ir::Graph& graph, const ir::Compute& compute, ir::ScalarId id) {
  const ir::Scalar& load = compute.body[id];
  if (compute.sequential_axes() != 0 || !load.is_plain_load()) return false;
  // What is added to a sum is read only as that is stored. The tiles of a transform may overlap.
  if (!compute.reductions.empty() && (compute.is_ordered() || compute.is_convolution ||
                                      std::ranges::count(compute.loads_for(compute.term_roots()), id) != 0))
    return false;
  const ir::Expr offset = index::flatten(load.indices, graph.type_of(load.source).shape);
  return std::ranges::all_of(compute.stores, [&](const ir::Store& store) {
    return store.is_plain() && index::flatten(store.indices, graph.type_of(store.tensor).shape) == offset;
  });
}

class Liveness {
 public:
  explicit Liveness(const ir::Graph& graph)
      : graph_(graph), live_(graph.tensors.size()), definitions_(graph.tensors.size()) {
    std::vector<size_t> open{0};
    for (size_t i = 0; i < graph.nodes.size(); ++i) {
      scope_of_.push_back(open.back());
      const auto* control = std::get_if<ir::Control>(&graph.nodes[i]);
      if (control == nullptr || control->kind == Kind::kTest) continue;
      const auto now = static_cast<int64_t>(2 * i);
      Scope next{open.back(), now, now + 1, 0, control->kind == Kind::kLoop};
      if (!control->opens()) {
        scopes_[open.back()].last = now + 1;
        next = {scopes_[open.back()].parent, scopes_[open.back()].entry, now + 1};
        open.pop_back();
      }
      if (control->closes()) continue;
      open.push_back(scopes_.size());
      scopes_.push_back(next);
    }
    scope_of_.push_back(0);
  }

  std::vector<Moments> run() && {
    for (size_t i = 0; i < graph_.nodes.size(); ++i) {
      const ir::Node& node = graph_.nodes[i];
      const auto now = static_cast<int64_t>(2 * i);
      if (const auto* compute = std::get_if<ir::Compute>(&node)) {
        for (ir::ScalarId id : compute->loads()) {
          const ir::Scalar& load = compute->body[id];
          use(load.source, scope_of_[i], is_read_in_place(graph_, *compute, id) ? now : now + 1);
        }
      } else {
        const int64_t until = std::holds_alternative<ir::Call>(node) ? now + 1 : now;
        for (TensorId tensor : reads_of(node)) use(tensor, scope_of_[i], until);
      }
      for (TensorId tensor : writes_of(node)) {
        if (definitions_[tensor].moment < 0) definitions_[tensor] = {scope_of_[i + 1], now + 1};
        use(tensor, scope_of_[i + 1], now + 1);
      }
    }
    for (TensorId result : graph_.results) use(result, 0, static_cast<int64_t>(2 * graph_.nodes.size()));
    return std::move(live_);
  }

 private:
  struct Definition {
    size_t scope = 0;
    int64_t moment = -1;
  };

  void use(TensorId tensor, size_t scope, int64_t moment) {
    const Definition& definition = definitions_[tensor];
    for (; scope != definition.scope && scope != 0; scope = scopes_[scope].parent) {
      live_[tensor].add(scopes_[scope].first, scopes_[scope].is_loop ? scopes_[scope].last : moment);
      moment = scopes_[scope].entry;
    }
    live_[tensor].add(definition.moment, moment);
  }

  const ir::Graph& graph_;
  std::vector<Scope> scopes_{Scope{}};
  std::vector<size_t> scope_of_;  // by node, where it reads; the next node's is where it writes
  std::vector<Moments> live_;
  std::vector<Definition> definitions_;
};

}  // namespace

void Moments::add(int64_t first, int64_t last) {
  auto next = spans_.upper_bound(last);
  while (next != spans_.begin() && std::prev(next)->second >= first) {
    first = std::min(first, std::prev(next)->first);
    last = std::max(last, std::prev(next)->second);
    next = spans_.erase(std::prev(next));
  }
  spans_.emplace(first, last);
}

void Moments::add(const Moments& other) {
  for (const auto& [first, last] : other.spans_) add(first, last);
}

bool Moments::meets(const Moments& other) const {
  if (other.size() > size()) return other.meets(*this);
  return std::ranges::any_of(other.spans_, [&](const auto& span) {
    const auto next = spans_.upper_bound(span.second);
    return next != spans_.begin() && std::prev(next)->second >= span.first;
  });
}

std::vector<Moments> find_liveness(const ir::Graph& graph) { return Liveness(graph).run(); }

}  // namespace steppe::optimize
