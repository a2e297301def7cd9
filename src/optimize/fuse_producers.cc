#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "optimize/passes.h"

namespace steppe::optimize {
namespace {

using ir::Compute;
using ir::Scalar;
using ir::ScalarId;
using ir::TensorId;

// Bounds the depth of recursion, and the time that one function takes to compile.
constexpr int kMaxFusedScalars = 1500;
// Chains of reshapes and transposes multiply their divisions. A copy ends the chain.
constexpr int kMaxDivisions = 24;
// Up to here, computing a value again costs about what reading it back would.
constexpr int kCheapCost = 8;
// A contraction's operand is computed when it is packed, which is about once.
constexpr int kPackedCost = 24;
// A second stream of loads makes a producer more than cheap.
constexpr int kLoadCost = 5;

// A compute that stays, and collects its producers. Its body's loads of them have definitions further down.
struct Group {
  Compute compute;
  std::unordered_map<ScalarId, ScalarId> definitions;
};

struct Use {
  size_t group;
  ScalarId load;
};

// Whether the indices walk a whole tensor with the compute's axes, one for each dimension and in order.
bool walks_whole(const Compute& compute, const std::vector<ir::Expr>& indices, const std::vector<int64_t>& shape) {
  int axis = 0;
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] > 1 && indices[i] != index::axis(axis++, shape[i])) return false;
  }
  return axis == compute.axis_count() && compute.reductions.empty();
}

// Whether an element of the compute's tensor is its stored value, with the indices put in for the axes.
bool is_pointwise(const ir::Graph& graph, const Compute& compute) {
  const ir::Store& store = compute.stores[0];
  return compute.stores.size() == 1 && store.guard.always() &&
         walks_whole(compute, store.indices, graph.type_of(store.tensor).shape);
}

class ProducerFuser {
 public:
  explicit ProducerFuser(ir::Graph graph)
      : graph_(std::move(graph)),
        uses_(graph_.tensors.size()),
        is_result_(graph_.tensors.size()),
        full_cost_(graph_.tensors.size()) {
    for (TensorId result : graph_.results) is_result_[result] = true;
  }

  // Readers come before producers here, so each decision knows all the uses and each op is copied once per use.
  ir::Graph run() && {
    for (const Compute& compute : graph_.computes) estimate(compute);
    for (Compute& compute : std::views::reverse(graph_.computes)) {
      if (std::ranges::none_of(compute.stores, [&](const ir::Store& store) { return is_needed(store.tensor); }))
        continue;
      if (should_inline(compute)) {
        for (const Use& use : uses_[compute.stores[0].tensor]) inline_at(compute, use);
      } else if (const auto use = use_that_can_store(compute)) {
        Compute& reader = groups_[use->group].compute;
        reader.stores.insert(reader.stores.begin(),
                             {compute.stores[0].tensor, reader.body[use->load].indices, {}, use->load});
        inline_at(compute, *use);
      } else {
        groups_.push_back({.compute = std::move(compute)});
        note_uses(groups_.size() - 1, 0);
      }
    }
    graph_.computes.clear();
    for (const Group& group : std::views::reverse(groups_)) graph_.add(resolve(group));
    return std::move(graph_);
  }

 private:
  bool is_needed(TensorId tensor) const { return is_result_[tensor] || !uses_[tensor].empty(); }

  // What an element would cost with all its producers inlined. Broadcast loads cost nothing.
  void estimate(const Compute& compute) {
    if (!is_pointwise(graph_, compute)) return;
    int loads_cost = 0;
    bool varies = false;
    for (const Scalar& scalar : compute.body.scalars()) {
      const bool is_load = scalar.kind == Scalar::Kind::kLoad;
      if (scalar.axes == 0 || (is_load && full_cost_[scalar.source] == 0)) continue;
      varies = varies || scalar.kind != Scalar::Kind::kArithmetic;
      if (is_load && scalar.axes == compute.output_axes()) loads_cost += full_cost_[scalar.source].value_or(kLoadCost);
    }
    const int cost = std::clamp(loads_cost + cost_of(compute.body, compute.roots()), 1, kMaxFusedScalars);
    full_cost_[compute.stores[0].tensor] = varies ? cost : 0;
  }

  bool fits(const Compute& producer, const Use& use) const {
    const ir::Body& body = groups_[use.group].compute.body;
    int outer = 0;
    int inner = 0;
    for (const ir::Expr& expr : body[use.load].indices) outer += expr.divisions();
    for_each_expr(producer, [&](const ir::Expr& expr) { inner += expr.divisions(); });
    return body.size() + producer.body.size() <= kMaxFusedScalars &&
           (outer == 0 || (outer + 1) * inner <= kMaxDivisions);
  }

  bool should_inline(const Compute& producer) const {
    const TensorId tensor = producer.stores[0].tensor;
    const std::optional<int> full_cost = full_cost_[tensor];
    if (!full_cost || !is_pointwise(graph_, producer)) return false;
    const std::vector<Use>& uses = uses_[tensor];
    if (is_result_[tensor]) return false;
    // Constants come in whatever the size, so that no splat is ever stored.
    if (producer.body[producer.stores[0].value].kind == Scalar::Kind::kConstant) return true;
    if (!std::ranges::all_of(uses, [&](const Use& use) { return fits(producer, use); })) return false;
    if (*full_cost <= kCheapCost || is_view(producer)) return true;
    if (uses.size() > 1) return false;
    const Compute& reader = groups_[uses[0].group].compute;
    const double repeats = reader.volume() / producer.volume();
    return repeats < 2 || (!reader.reductions.empty() && *full_cost <= kPackedCost);
  }

  // A tensor that must be stored can still be made by its first reader, if that visits each element once.
  std::optional<Use> use_that_can_store(const Compute& producer) const {
    const TensorId tensor = producer.stores[0].tensor;
    const auto is_first = [&](const Use& use) { return use.group + 1 == groups_.size(); };
    if (!is_pointwise(graph_, producer) || std::ranges::count_if(uses_[tensor], is_first) != 1) return std::nullopt;
    const Use use = *std::ranges::find_if(uses_[tensor], is_first);
    const Compute& reader = groups_.back().compute;
    const Scalar& load = reader.body[use.load];
    const bool visits_each = load.guard.always() && walks_whole(reader, load.indices, graph_.type_of(tensor).shape);
    return visits_each && fits(producer, use) ? std::optional(use) : std::nullopt;
  }

  static bool is_view(const Compute& compute) {
    return compute.body[compute.stores[0].value].kind == Scalar::Kind::kLoad;
  }

  void note_uses(size_t group, ScalarId first) {
    const ir::Body& body = groups_[group].compute.body;
    for (ScalarId id = first; id < body.size(); ++id) {
      if (body[id].kind == Scalar::Kind::kLoad) uses_[body[id].source].push_back({group, id});
    }
  }

  void inline_at(const Compute& producer, const Use& use) {
    Group& group = groups_[use.group];
    ir::Body& body = group.compute.body;
    const Scalar load = body[use.load];
    std::vector<ir::Expr> axes;
    for (size_t i = 0; i < load.indices.size(); ++i) {
      if (graph_.type_of(load.source).shape[i] > 1) axes.push_back(load.indices[i]);
    }
    const ScalarId first_new = body.size();
    ir::BodyCopier copy(producer.body, body, std::move(axes), load.guard);
    group.definitions[use.load] = body.zero_unless(load.guard, copy(producer.stores[0].value));
    group.compute.sources.insert(group.compute.sources.end(), producer.sources.begin(), producer.sources.end());
    note_uses(use.group, first_new);
  }

  static Compute resolve(const Group& group) {
    Compute result{.axes = group.compute.axes, .sources = group.compute.sources};
    ir::BodyCopier copy(group.compute.body, result.body, result.variables());
    copy.replace_with([&](ScalarId id) -> std::optional<ScalarId> {
      const auto definition = group.definitions.find(id);
      return definition == group.definitions.end() ? std::nullopt : std::optional(copy(definition->second));
    });
    copy_reductions(group.compute, result, copy);
    copy_stores(group.compute, result, copy);
    return result;
  }

  ir::Graph graph_;
  std::vector<Group> groups_;
  std::vector<std::vector<Use>> uses_;
  std::vector<bool> is_result_;
  std::vector<std::optional<int>> full_cost_;  // of pointwise tensors; 0 where all elements are equal
};

}  // namespace

ir::Graph fuse_producers(ir::Graph graph) { return ProducerFuser(std::move(graph)).run(); }

}  // namespace steppe::optimize
