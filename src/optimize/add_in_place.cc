#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "optimize/passes.h"

namespace steppe::optimize {
namespace {

using ir::Compute;
using ir::Expr;
using ir::TensorId;

// A run of a tensor along one dimension, and all of it along the others.
struct Slab {
  TensorId whole = 0;
  size_t dimension = 0;
  int64_t start = 0;
  int64_t length = 0;
};

struct Facts {
  std::vector<size_t> readers;    // nodes, or the end for a result
  std::optional<Slab> slab;       // that it is
  std::optional<size_t> stretch;  // if it is computed: counts the controls before it
};

class SlabAdder {
 public:
  explicit SlabAdder(ir::Graph graph) : graph_(std::move(graph)), facts_(graph_.tensors.size()) {
    for (size_t i = 0, stretch = 0; i < graph_.nodes.size(); ++i) {
      const ir::Node& node = graph_.nodes[i];
      stretches_.push_back(stretch += std::holds_alternative<ir::Control>(node) ? 1 : 0);
      for (TensorId tensor : reads_of(node)) facts_[tensor].readers.push_back(i);
      if (const auto* compute = std::get_if<Compute>(&node)) {
        Facts& stored = facts_[compute->stores[0].tensor];
        stored.slab = stored.stretch ? std::nullopt : slab_of(*compute);
        stored.stretch = stored.stretch.value_or(stretch);
      }
    }
    for (TensorId result : graph_.results) facts_[result].readers.push_back(graph_.nodes.size());
  }

  ir::Graph run() && {
    std::multimap<size_t, Compute> updates;  // by the node that each comes before
    for (size_t i = 0; i < graph_.nodes.size(); ++i) {
      const std::optional<std::array<TensorId, 2>> terms = terms_of(i);
      if (!terms || !facts_[(*terms)[0]].slab || !facts_[(*terms)[1]].slab) continue;
      for (size_t total = 0; total < 2; ++total) {
        if (auto update = try_adding(*facts_[(*terms)[1 - total]].slab, *facts_[(*terms)[total]].slab, i)) {
          updates.emplace(i, *std::move(update));
          break;
        }
      }
    }
    if (updates.empty()) return std::move(graph_);
    std::vector<ir::Node> nodes = std::exchange(graph_.nodes, {});
    for (size_t i = 0; i < nodes.size(); ++i) {
      if (const auto update = updates.find(i); update != updates.end()) graph_.nodes.emplace_back(update->second);
      graph_.nodes.push_back(std::move(nodes[i]));
    }
    return std::move(graph_);
  }

 private:
  const std::vector<int64_t>& shape_of(TensorId tensor) const { return graph_.type_of(tensor).shape; }

  // The compute at a position, if it makes one whole tensor element by element.
  const Compute* pointwise_at(size_t position) const {
    const auto* compute = position < graph_.nodes.size() ? std::get_if<Compute>(&graph_.nodes[position]) : nullptr;
    return compute != nullptr && is_pointwise(*compute) ? compute : nullptr;
  }

  bool is_pointwise(const Compute& compute) const {
    const ir::Store& store = compute.stores[0];
    Compute whole;
    return compute.stores.size() == 1 && compute.reductions.empty() && store.is_plain() && store.guard.always() &&
           store.indices == whole.add_axes(shape_of(store.tensor)) && whole.axis_count() == compute.axis_count();
  }

  std::optional<Slab> slab_of(const Compute& view) const {
    const ir::Store& store = view.stores[0];
    const ir::Scalar& load = view.body[store.value];
    if (!load.is_plain_load() || !load.guard.always() || load.indices.size() != store.indices.size() ||
        !is_pointwise(view))
      return std::nullopt;
    std::optional<Slab> slab;
    for (size_t i = 0; i < load.indices.size(); ++i) {
      const Expr start = load.indices[i] - store.indices[i];
      const int64_t length = shape_of(store.tensor)[i];
      if (!start.is_constant() || (slab && length != shape_of(load.source)[i])) return std::nullopt;
      if (length != shape_of(load.source)[i]) slab = {load.source, i, start.offset(), length};
    }
    return slab;
  }

  // The two tensors that a node adds, if that is all it does.
  std::optional<std::array<TensorId, 2>> terms_of(size_t position) const {
    const auto* compute = position < graph_.nodes.size() ? std::get_if<Compute>(&graph_.nodes[position]) : nullptr;
    if (compute == nullptr) return std::nullopt;
    const ir::Scalar& sum = compute->body[compute->stores[0].value];
    if (!sum.is(ScalarOp::kAdd)) return std::nullopt;
    std::array<TensorId, 2> terms{};
    for (size_t i = 0; i < 2; ++i) {
      const ir::Scalar& load = compute->body[sum.operands[i]];
      if (!load.is_plain_load() || !load.guard.always() || load.indices != compute->stores[0].indices ||
          shape_of(load.source) != shape_of(compute->stores[0].tensor))
        return std::nullopt;
      terms[i] = load.source;
    }
    return is_pointwise(*compute) ? std::optional(terms) : std::nullopt;
  }

  // The slabs that a tensor is cut into, in order, if nothing else reads it and they do not overlap.
  std::vector<TensorId> slabs_of(TensorId whole, size_t dimension, size_t stretch) const {
    std::vector<TensorId> slabs;
    for (size_t reader : facts_[whole].readers) {
      const Compute* view = pointwise_at(reader);
      if (view == nullptr || stretches_[reader] != stretch) return {};
      const std::optional<Slab>& slab = facts_[slabs.emplace_back(view->stores[0].tensor)].slab;
      if (!slab || slab->whole != whole || slab->dimension != dimension) return {};
    }
    std::ranges::sort(slabs, {}, [&](TensorId tensor) { return facts_[tensor].slab->start; });
    const auto overlap = [&](TensorId first, TensorId second) {
      return facts_[first].slab->start + facts_[first].slab->length > facts_[second].slab->start;
    };
    return std::ranges::adjacent_find(slabs, overlap) == slabs.end() ? slabs : std::vector<TensorId>{};
  }

  // Works if each slab of `term` is only added to the slab of `total` at the same distance, which nothing else reads.
  std::optional<Compute> try_adding(Slab term, Slab total, size_t position) {
    const size_t stretch = stretches_[position];
    if (term.whole == total.whole || term.dimension != total.dimension || facts_[total.whole].stretch != stretch ||
        facts_[total.whole].slab || totals_.contains(term.whole))
      return std::nullopt;
    const int64_t distance = total.start - term.start;
    std::vector<std::pair<size_t, Slab>> sums;
    int64_t covered = 0;
    for (TensorId piece : slabs_of(term.whole, term.dimension, stretch)) {
      const std::vector<size_t>& readers = facts_[piece].readers;
      const auto terms = readers.size() == 1 ? terms_of(readers[0]) : std::nullopt;
      if (!terms || readers[0] < position || stretches_[readers[0]] != stretch) return std::nullopt;
      const Facts& other = facts_[(*terms)[(*terms)[0] == piece ? 1 : 0]];
      if (other.readers.size() != 1 || !other.slab || other.slab->whole != total.whole ||
          other.slab->dimension != total.dimension || other.slab->start != facts_[piece].slab->start + distance)
        return std::nullopt;
      sums.emplace_back(readers[0], *other.slab);
      covered += other.slab->length;
    }
    if (covered != shape_of(term.whole)[term.dimension]) return std::nullopt;
    if (!totals_.contains(total.whole) && slabs_of(total.whole, total.dimension, stretch).empty()) return std::nullopt;

    totals_.insert(total.whole);
    graph_.tensors[total.whole].values = {};
    Compute update{.sources = std::get<Compute>(graph_.nodes[position]).sources};
    const std::vector<Expr> indices = update.add_axes(shape_of(term.whole));
    std::vector<Expr> place = indices;
    place[total.dimension] += distance;
    const ir::ScalarId so_far = graph_.load(update, total.whole, place);
    const ir::ScalarId sum = update.body.apply(ScalarOp::kAdd, {so_far, graph_.load(update, term.whole, indices)});
    update.stores.push_back({total.whole, place, {}, sum});
    for (const auto& [node, slab] : sums) make_view(std::get<Compute>(graph_.nodes[node]), slab);
    return update;
  }

  void make_view(Compute& sum, const Slab& slab) {
    Compute view{.axes = sum.axes, .sources = sum.sources};
    const ir::Store& store = sum.stores[0];
    std::vector<Expr> place = store.indices;
    place[slab.dimension] += slab.start;
    view.stores.push_back({store.tensor, store.indices, {}, graph_.load(view, slab.whole, place)});
    facts_[store.tensor].slab = slab;
    sum = std::move(view);
  }

  ir::Graph graph_;
  std::vector<Facts> facts_;
  std::vector<size_t> stretches_;  // by node
  std::set<TensorId> totals_;      // that are added to
};

}  // namespace

ir::Graph add_in_place(ir::Graph graph) { return SlabAdder(std::move(graph)).run(); }

}  // namespace steppe::optimize
