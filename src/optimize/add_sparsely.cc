#include <algorithm>
#include <map>
#include <utility>

#include "optimize/passes.h"

namespace steppe::optimize {
namespace {

using ir::Compute;
using ir::Scalar;
using ir::ScalarId;
using ir::TensorId;

constexpr size_t kMostIncrements = 16;
// Updates that touch more than this share of a tensor are no quicker than adding all of it.
constexpr double kLargestShare = 0.5;

// An update whose stored value is to be added to what is there.
using Increments = std::vector<Compute>;

// The two terms of a sum, looking through the widening that narrow floats get.
std::optional<std::pair<ScalarId, ScalarId>> terms_of(const ir::Body& body, ScalarId value) {
  const ElementType type = body[value].type;
  const auto unwrapped = [&](ScalarId id) {
    return is_narrow_float(type) && body[id].is(ScalarOp::kConvert) ? body[id].operands[0] : id;
  };
  const Scalar& sum = body[unwrapped(value)];
  if (!sum.is(ScalarOp::kAdd)) return std::nullopt;
  const std::pair terms{unwrapped(sum.operands[0]), unwrapped(sum.operands[1])};
  return body[terms.first].type == type && body[terms.second].type == type ? std::optional(terms) : std::nullopt;
}

bool depends_on(const ir::Body& body, ScalarId value, TensorId tensor) {
  return std::ranges::any_of(body.needed_by(std::span(&value, 1)), [&](ScalarId id) {
    return body[id].kind == Scalar::Kind::kLoad && body[id].source == tensor;
  });
}

class SparseAdder {
 public:
  explicit SparseAdder(ir::Graph graph) : graph_(std::move(graph)), is_written_(graph_.tensors.size()) {}

  ir::Graph run() && {
    for (ir::Node& node : std::exchange(graph_.nodes, {})) {
      const auto* compute = std::get_if<Compute>(&node);
      if (compute == nullptr || !replace(*compute)) graph_.nodes.push_back(std::move(node));
    }
    return std::move(graph_);
  }

 private:
  // Notes what the compute leaves sparse. Gives whether it has added other nodes in its place.
  bool replace(const Compute& compute) {
    const ir::Store& store = compute.stores[0];
    const bool is_first = !is_written_[store.tensor];
    for (const ir::Store& each : compute.stores) is_written_[each.tensor] = true;
    if (compute.stores.size() > 1 || !compute.reductions.empty()) {
      for (const ir::Store& each : compute.stores) sparse_.erase(each.tensor);
    } else if (!is_first) {
      note_update(compute);
    } else if (store.guard.always() && compute.volume() == elements_of(store.tensor)) {
      if (is_zero(compute.body, store.value)) sparse_[store.tensor] = {};
      if (const auto source = whole_load(compute, store.value); source && sparse_.contains(*source)) {
        sparse_[store.tensor] = sparse_[*source];
      }
      return replace_sum(compute);
    }
    return false;
  }

  double elements_of(TensorId tensor) const { return static_cast<double>(graph_.type_of(tensor).element_count()); }

  bool is_zero(const ir::Body& body, ScalarId id) const {
    const Scalar& scalar = body[id];
    if (scalar.is(ScalarOp::kConvert)) return is_zero(body, scalar.operands[0]);
    if (scalar.kind == Scalar::Kind::kConstant) return scalar.bits == 0;
    return scalar.kind == Scalar::Kind::kLoad && sparse_.contains(scalar.source) && sparse_.at(scalar.source).empty();
  }

  // The tensor, if the value is its element at the place where the compute stores.
  std::optional<TensorId> whole_load(const Compute& compute, ScalarId value) const {
    const Scalar& load = compute.body[value];
    const ir::Store& store = compute.stores[0];
    const bool is_whole = load.is_plain_load() && load.guard.always() && load.indices == store.indices &&
                          graph_.type_of(load.source) == graph_.type_of(store.tensor);
    return is_whole ? std::optional(load.source) : std::nullopt;
  }

  void note_update(Compute update) {
    ir::Store& store = update.stores[0];
    auto earlier = sparse_.extract(store.tensor);
    if (earlier.empty()) return;
    const auto is_old = [&](ScalarId id) {
      return update.body[id].kind == Scalar::Kind::kLoad && update.body[id].source == store.tensor;
    };
    const auto terms = terms_of(update.body, store.value);
    if (terms && (is_old(terms->first) || is_old(terms->second))) {
      // Many small terms would vanish if each were rounded into a large narrow sum.
      if (update.sequential_axes() != 0 && is_narrow_float(update.body[store.value].type)) return;
      store.value = is_old(terms->first) ? terms->second : terms->first;
    } else if (!earlier.mapped().empty() || update.sequential_axes() != 0) {
      return;
    }
    if (depends_on(update.body, store.value, store.tensor)) return;
    earlier.mapped().push_back(std::move(update));
    if (pays(earlier.mapped(), earlier.key())) sparse_.insert(std::move(earlier));
  }

  bool pays(const Increments& increments, TensorId tensor) const {
    double touched = 0;
    for (const Compute& increment : increments) touched += increment.volume();
    return increments.size() <= kMostIncrements && touched <= kLargestShare * elements_of(tensor);
  }

  bool replace_sum(const Compute& compute) {
    const auto terms = terms_of(compute.body, compute.stores[0].value);
    if (!terms) return false;
    std::optional<TensorId> base = whole_load(compute, terms->first);
    std::optional<TensorId> added = whole_load(compute, terms->second);
    if (!base || !added) return false;
    const auto has_increments = [&](TensorId tensor) { return sparse_.contains(tensor) && !sparse_[tensor].empty(); };
    if (!has_increments(*added)) std::swap(base, added);
    if (!has_increments(*added)) return false;

    const TensorId sum = compute.stores[0].tensor;
    const Increments& increments = sparse_[*added];
    graph_.add_copy(*base, sum, compute.sources[0]);
    for (const Compute& increment : increments) add_update(increment, sum, compute.sources[0]);
    if (sparse_.contains(*base)) {
      Increments all = sparse_[*base];
      all.insert(all.end(), increments.begin(), increments.end());
      if (pays(all, sum)) sparse_[sum] = std::move(all);
    }
    return true;
  }

  void add_update(Compute update, TensorId tensor, const ir::Source& source) {
    ir::Body& body = update.body;
    ir::Store& store = update.stores[0];
    const ElementType type = body[store.value].type;
    const ElementType wide = is_narrow_float(type) ? ElementType::kFloat32 : type;
    const ScalarId old = graph_.load(update, tensor, store.indices, store.guard, store.shifts);
    store.tensor = tensor;
    store.value =
        body.convert(body.apply(ScalarOp::kAdd, {body.convert(old, wide), body.convert(store.value, wide)}), type);
    update.sources.push_back(source);
    graph_.add(update);
  }

  ir::Graph graph_;
  std::vector<bool> is_written_;
  std::map<TensorId, Increments> sparse_;  // the tensors that are zero plus these
};

}  // namespace

ir::Graph add_sparsely(ir::Graph graph) { return SparseAdder(std::move(graph)).run(); }

}  // namespace steppe::optimize
