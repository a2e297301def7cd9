#include <algorithm>
#include <utility>

#include "optimize/passes.h"

namespace steppe::optimize {
namespace {

using ir::Compute;
using ir::Expr;
using ir::ScalarId;
using ir::TensorId;

// One store of a compute, with the extent of one axis left open and each tensor replaced by its family.
struct Formula {
  std::vector<int64_t> numbers;
  std::vector<ir::Scalar> scalars;
  ir::Condition domain;
  std::vector<Expr> sizes;  // of the tensor
  bool operator==(const Formula&) const = default;
};

// Tensors that differ only in their length along one dimension, and agree as far as both reach.
struct Family {
  Formula formula;
  TensorId first = 0;  // which names it
  TensorId longest = 0;
};

class Reducer {
 public:
  explicit Reducer(ir::Graph graph) : graph_(std::move(graph)), writers_(graph_.tensors.size()) {}

  ir::Graph run() && {
    for (const ir::Node& node : graph_.nodes) {
      for (TensorId tensor : writes_of(node)) ++writers_[tensor];
    }
    for (ir::Node& node : std::exchange(graph_.nodes, {})) {
      if (std::holds_alternative<ir::Control>(node)) families_.clear();
      auto* compute = std::get_if<Compute>(&node);
      if (compute == nullptr || !replace(*compute)) graph_.nodes.push_back(std::move(node));
    }
    return std::move(graph_);
  }

 private:
  // A tensor with several writers may be read in ever longer parts.
  std::optional<TensorId> family_of(TensorId tensor) const {
    if (const auto found = members_.find(tensor); found != members_.end()) return found->second;
    return writers_[tensor] > 1 ? std::optional(tensor) : std::nullopt;
  }

  // Notes the families of its results. Adds computes to stand for it if an earlier one did some of its reducing.
  bool replace(const Compute& compute) {
    const bool reduces = !compute.reductions.empty();
    if (compute.is_ordered() || compute.is_contraction() || (reduces && compute.stores.size() > 1)) return false;
    for (const ir::Store& store : compute.stores) {
      const std::vector<int64_t>& shape = graph_.type_of(store.tensor).shape;
      const std::vector<TensorId> sources = source_families(compute, store);
      if (sources.empty() || !stores_whole(compute, store)) continue;
      std::vector<Family>& known = families_[sources];
      for (size_t dimension = 0; dimension < shape.size(); ++dimension) {
        if (shape[dimension] == 1 || !graph_.type_of(store.tensor).size(dimension).is_constant()) continue;
        Formula formula = formula_of(compute, store, dimension);
        const auto family = std::ranges::find(known, formula, &Family::formula);
        if (family == known.end()) {
          known.push_back({std::move(formula), store.tensor, store.tensor});
          continue;
        }
        members_[store.tensor] = family_of(family->first).value_or(family->first);
        const TensorId earlier = family->longest;
        if (shape[dimension] > graph_.type_of(earlier).shape[dimension]) family->longest = store.tensor;
        if (!reduces) break;
        continue_from(earlier, compute, dimension);
        return true;
      }
      members_.try_emplace(store.tensor, store.tensor);
    }
    return false;
  }

  // None unless all have one.
  std::vector<TensorId> source_families(const Compute& compute, const ir::Store& store) const {
    std::vector<ScalarId> roots = compute.term_roots();
    roots.push_back(store.value);
    std::vector<TensorId> families;
    for (ScalarId load : compute.loads_for(roots)) {
      const std::optional<TensorId> family = family_of(compute.body[load].source);
      if (!family || !compute.body[load].is_plain_load()) return {};
      families.push_back(*family);
    }
    return compute.reads_what_it_stores() ? std::vector<TensorId>{} : families;
  }

  // With one axis for each dimension.
  bool stores_whole(const Compute& compute, const ir::Store& store) const {
    const TensorType& type = graph_.type_of(store.tensor);
    const std::vector<Expr> axes = compute.variables();
    const auto is_axis = [&](const Expr& index) { return index == 0 || std::ranges::count(axes, index) != 0; };
    return writers_[store.tensor] == 1 && store.is_plain() && store.guard.always() &&
           std::ranges::all_of(store.indices, is_axis) &&
           compute.volume(compute.output_axes()) == static_cast<double>(type.element_count());
  }

  static int axis_along(const ir::Store& store, size_t dimension) {
    return std::countr_zero(store.indices[dimension].axes());
  }

  Formula formula_of(const Compute& compute, const ir::Store& store, size_t dimension) const {
    constexpr int64_t kAnyExtent = int64_t{1} << 40U;
    const int open_axis = axis_along(store, dimension);
    std::vector<Expr> axes = compute.variables();
    axes[open_axis] = index::axis(open_axis, kAnyExtent);
    Compute open;
    ir::BodyCopier copy(compute.body, open.body, axes);
    copy.replace_with([&](ScalarId id) -> std::optional<ScalarId> {
      const ir::Scalar& load = compute.body[id];
      if (load.kind != ir::Scalar::Kind::kLoad) return std::nullopt;
      return open.body.load(*family_of(load.source), load.type, copy(load.indices), copy(load.guard));
    });
    copy_reductions(compute, open, copy);
    Formula formula{.numbers = {copy(store.value), open_axis, compute.axis_count()}, .domain = open.domain};
    formula.sizes = graph_.type_of(store.tensor).with_size(dimension, 0).sizes();
    formula.scalars.assign(open.body.scalars().begin(), open.body.scalars().end());
    std::vector<int64_t>& numbers = formula.numbers;
    for (int axis = 0; axis < compute.axis_count(); ++axis)
      numbers.push_back(axis == open_axis ? 0 : compute.axes[axis].extent * (compute.axes[axis].is_reduction ? -1 : 1));
    numbers.push_back(std::ssize(store.indices));
    for (const Expr& index : store.indices) numbers.push_back(static_cast<int64_t>(index.axes()));
    for (const auto& [combiner, term, initial] : open.reductions)
      numbers.insert(numbers.end(), {static_cast<int64_t>(*combiner), term, initial});
    return formula;
  }

  void continue_from(TensorId earlier, const Compute& compute, size_t dimension) {
    const ir::Store& store = compute.stores[0];
    std::vector<int64_t> shape = graph_.type_of(store.tensor).shape;
    const int64_t extent = shape[dimension];
    const int64_t done = shape[dimension] = std::min(extent, graph_.type_of(earlier).shape[dimension]);
    Compute copy{.sources = compute.sources};
    const std::vector<Expr> indices = copy.add_axes(shape);
    copy.stores.push_back({store.tensor, indices, {}, graph_.load(copy, earlier, indices)});
    graph_.nodes.emplace_back(std::move(copy));
    if (done == extent) return;

    Compute rest;
    std::vector<Expr> values;
    values.reserve(compute.axes.size());
    for (const ir::Axis& axis : compute.axes) {
      const bool is_open = std::ssize(values) == axis_along(store, dimension);
      values.push_back(is_open ? rest.add_axis(extent - done) + done : rest.add_axis(axis));
    }
    graph_.nodes.emplace_back(change_axes(compute, rest.axes, values));
  }

  ir::Graph graph_;
  std::vector<int> writers_;
  std::map<std::vector<TensorId>, std::vector<Family>> families_;  // by the families that they are computed from
  std::map<TensorId, TensorId> members_;
};

}  // namespace

ir::Graph reduce_once(ir::Graph graph) { return Reducer(std::move(graph)).run(); }

}  // namespace steppe::optimize
