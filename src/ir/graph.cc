#include "ir/graph.h"

#include <algorithm>
#include <utility>

#include "ir/axis_sizes.h"

namespace steppe::ir {

std::vector<TensorId> reads_of(const Node& node) {
  if (const auto* call = std::get_if<Call>(&node)) return call->operands;
  if (const auto* control = std::get_if<Control>(&node)) return control->operands;
  const auto& compute = std::get<Compute>(node);
  std::vector<TensorId> tensors = compute.loads();
  for (int& id : tensors) id = compute.body[id].source;
  return tensors;
}

std::vector<TensorId> writes_of(const Node& node) {
  if (const auto* call = std::get_if<Call>(&node)) return call->results;
  if (const auto* control = std::get_if<Control>(&node)) return control->results;
  std::vector<TensorId> tensors;
  for (const Store& store : std::get<Compute>(node).stores) tensors.push_back(store.tensor);
  return tensors;
}

TensorId Graph::add_tensor(Type type) {
  tensors.push_back({.type = std::move(type), .storage = static_cast<TensorId>(tensors.size())});
  return static_cast<TensorId>(tensors.size()) - 1;
}

TensorId Graph::add_flat_tensor(ElementType element, const Expr& count) {
  Type type = Type::of(element, std::span(&count, 1));
  type.shape = type.typical().shape;
  return add_tensor(std::move(type));
}

void Graph::add(const Compute& compute) {
  const bool reduces = std::ranges::any_of(compute.body.needed_by(compute.store_roots()), [&](ScalarId id) {
    return compute.body[id].kind == Scalar::Kind::kReduced;
  });
  Compute trimmed{.sources = compute.sources};
  std::vector<Expr> axes;
  axes.reserve(compute.axes.size());
  for (const Axis& axis : compute.axes) axes.push_back(axis.is_reduction && !reduces ? 0 : trimmed.add_axis(axis));
  BodyCopier copy(compute.body, trimmed.body, std::move(axes));
  if (reduces) copy_reductions(compute, trimmed, copy);
  copy_stores(compute, trimmed, copy);
  nodes.emplace_back(std::move(trimmed));
}

TensorId Graph::define(Type type, Compute compute, std::vector<Expr> indices, ScalarId value) {
  const TensorId tensor = add_tensor(std::move(type));
  compute.stores.push_back({.tensor = tensor, .indices = std::move(indices), .value = value});
  add(compute);
  return tensor;
}

void Graph::drop_idle_computes() {
  std::erase_if(nodes, [](const Node& node) {
    return std::holds_alternative<Compute>(node) && std::get<Compute>(node).stores.empty();
  });
}

void Graph::add_copy(TensorId from, TensorId to, const Source& source) {
  if (type_of(to).element_count() == 0) return;
  Compute compute{.sources = {source}};
  const std::vector<Expr> indices = compute.add_axes(type_of(to).shape);
  compute.stores.push_back({.tensor = to, .indices = indices, .value = load(compute, from, indices)});
  nodes.emplace_back(std::move(compute));
}

ScalarId Graph::load(Compute& compute, TensorId tensor, std::vector<Expr> indices, Condition guard,
                     const Shifts& shifts) const {
  const TensorType& type = type_of(tensor);
  if (type.element_count() == 0) return compute.body.constant(type.element, 0);
  return compute.body.load(tensor, type.element, std::move(indices), std::move(guard), shifts);
}

std::optional<TensorId> copied_by(const Graph& graph, const Compute& compute) {
  const auto is_whole = [&](const Compute& copy) {
    const Store& store = copy.stores[0];
    const Scalar& load = copy.body[store.value];
    if (!load.is_plain_load() || !store.guard.always() || !load.guard.always()) return false;
    const Type& from = graph.type_of(load.source);
    const Type& to = graph.type_of(store.tensor);
    return from.count() == to.count() && copy.points() == to.count() &&
           from.offset_of(load.indices) == to.offset_of(store.indices);
  };
  const Scalar& load = compute.body[compute.stores[0].value];
  if (compute.stores.size() > 1 || !compute.stores[0].is_plain() || !load.is_plain_load()) return std::nullopt;
  const bool copies = has_varying_sizes(graph, compute) ? is_whole(with_axis_sizes(graph, compute)) : is_whole(compute);
  return copies ? std::optional(load.source) : std::nullopt;
}

}  // namespace steppe::ir
