#include <algorithm>
#include <numeric>
#include <utility>

#include "optimize/passes.h"
#include "optimize/pieces.h"

namespace steppe::optimize {
namespace {

using ir::Compute;
using ir::Expr;
using ir::Scalar;
using ir::ScalarId;
using ir::TensorId;

// Costlier work is bound by its arithmetic, and runs best in a flat loop of its own.
constexpr int kMaxEpilogueCost = 48;

// The axes of a consumer in terms of the offset that it reads, if it reads each offset of a tensor exactly once.
std::optional<std::vector<Expr>> invert(const Compute& consumer, const Expr& read, int64_t elements,
                                        const Expr& offset) {
  if (read.nonlinear_axes() != 0 || read.sizes() != 0 || read.range().low != 0) return std::nullopt;
  std::vector<int> order(consumer.axes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int axis) { return std::abs(read.coefficient(axis)); });
  std::vector<Expr> axes(consumer.axes.size());
  int64_t stride = 1;
  for (int axis : order) {
    const int64_t extent = consumer.axes[axis].extent;
    if (std::abs(read.coefficient(axis)) != stride) return std::nullopt;
    const Expr digit = remainder(quotient(offset, stride), extent);
    axes[axis] = read.coefficient(axis) > 0 ? digit : Expr(extent - 1) - digit;
    stride *= extent;
  }
  return stride == elements ? std::optional(axes) : std::nullopt;
}

std::optional<Compute> fuse(const ir::Graph& graph, const Compute& producer, const Compute& consumer, ScalarId load) {
  const ir::Store& store = producer.stores[0];
  const TensorType& type = graph.type_of(store.tensor);
  // First in terms of the tensor's own indices, whose ranges are exact where the store's are not.
  Compute element;
  const std::vector<Expr> indices = element.add_axes(type.shape);
  auto axes = invert(consumer, index::flatten(consumer.body[load].indices, type.shape), type.element_count(),
                     index::flatten(indices, type.shape));
  if (!axes) return std::nullopt;
  std::vector<Expr> stored_at;
  for (size_t i = 0; i < indices.size(); ++i) {
    if (type.shape[i] > 1) stored_at.push_back(store.indices[i]);
  }
  for (Expr& axis : *axes) axis = substitute(axis, stored_at);

  Compute fused = producer;
  fused.stores.clear();
  fused.sources.insert(fused.sources.end(), consumer.sources.begin(), consumer.sources.end());
  ir::BodyCopier copy(consumer.body, fused.body, *axes, store.guard);
  copy.replace(load, store.value);
  copy_stores(consumer, fused, copy);
  for (ir::Store& added : fused.stores) added.guard &= store.guard;

  // A reshape that cuts across the producer's axes would turn its vector accesses into gathers.
  const auto is_linear = [&](const std::vector<Expr>& at, TensorId tensor) {
    return divided_axes(graph.type_of(tensor).offset_of(at)) == 0;
  };
  const ir::AxisSet stored_axes = producer.output_axes() | (producer.is_scan() ? producer.reduction_axes() : 0);
  for (const ir::Store& added : fused.stores) {
    if (!is_linear(added.indices, added.tensor)) return std::nullopt;
    // The phases of a dimension with one element would all share that element's address.
    if (index::flatten(added.indices, graph.type_of(added.tensor).shape).axes() != stored_axes) return std::nullopt;
  }
  for (const Scalar& scalar : fused.body.scalars().subspan(producer.body.size())) {
    if (scalar.kind == Scalar::Kind::kLoad && !is_linear(scalar.indices, scalar.source)) return std::nullopt;
  }
  return fused;
}

bool may_be_epilogue(const Compute& compute) {
  return compute.reductions.empty() && compute.sequential_axes() == 0 &&
         std::ranges::all_of(compute.stores, &ir::Store::is_plain) && !compute.reads_what_it_stores() &&
         cost_of(compute.body, compute.roots()) <= kMaxEpilogueCost;
}

// A scan's lanes may be few, so it takes on no more than this.
bool only_converts(const Compute& compute, ScalarId load) {
  const Scalar& value = compute.body[compute.stores[0].value];
  return compute.stores.size() == 1 && value.is(ScalarOp::kConvert) && value.operands[0] == load &&
         compute.stores[0].indices == compute.body[load].indices;
}

// As the scores of an attention are, which should be used while they are in the cache, and then dropped.
bool reads_far_more_than_it_stores(const ir::Graph& graph, const Compute& compute) {
  constexpr double kLargeElements = 1 << 18;
  const double most = std::max(kLargeElements, 2 * compute.volume(compute.output_axes()));
  const auto is_larger = [&](ScalarId load) {
    const TensorId tensor = compute.body[load].source;
    return static_cast<double>(graph.type_of(tensor).element_count()) > most &&
           std::ranges::count(graph.arguments, tensor) == 0;
  };
  return compute.is_contraction() && !compute.is_convolution && std::ranges::any_of(compute.loads(), is_larger);
}

}  // namespace

ir::Graph fuse_consumers(ir::Graph graph) {
  std::vector<int> accesses(graph.tensors.size());
  for (TensorId result : graph.results) ++accesses[result];
  for (const ir::Node& node : graph.nodes) {
    for (TensorId tensor : reads_of(node)) ++accesses[tensor];
    for (TensorId tensor : writes_of(node)) ++accesses[tensor];
  }

  // The fused compute takes the consumer's place, where all its other operands are ready.
  std::map<TensorId, Compute*> reductions;
  const Compute* last = nullptr;  // not counting vectors, which come and go between the others
  for (ir::Node& node : graph.nodes) {
    if (std::holds_alternative<ir::Control>(node)) reductions.clear();
    auto* compute = std::get_if<Compute>(&node);
    if (compute == nullptr) continue;
    if (!compute->reductions.empty()) {
      if (compute->stores.size() == 1) reductions[compute->stores[0].tensor] = compute;
    } else if (may_be_epilogue(*compute)) {
      for (ScalarId load : compute->loads()) {
        const Scalar& scalar = compute->body[load];
        if (!reductions.contains(scalar.source) || accesses[scalar.source] != 2) continue;
        if (!scalar.is_plain_load() || !scalar.guard.always()) continue;
        Compute& producer = *reductions[scalar.source];
        if (reads_stores_of(producer, *compute) || (producer.is_scan() && !only_converts(*compute, load))) continue;
        if (&producer != last && reads_far_more_than_it_stores(graph, producer)) continue;
        if (auto fused = fuse(graph, producer, *compute, load)) {
          *compute = *std::move(fused);
          producer.stores.clear();
          break;
        }
      }
    }
    if (compute->axis_count() > 1) last = compute;
  }
  graph.drop_idle_computes();
  return graph;
}

}  // namespace steppe::optimize
