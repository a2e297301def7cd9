#include "ir/graph.h"

#include <algorithm>
#include <utility>

namespace steppe::ir {

TensorId Graph::add_tensor(TensorType type) {
  tensors.push_back({.type = std::move(type)});
  return static_cast<TensorId>(tensors.size()) - 1;
}

void Graph::add(const Compute& compute) {
  const bool reduces = std::ranges::any_of(compute.body.needed_by(compute.store_roots()), [&](ScalarId id) {
    return compute.body[id].kind == Scalar::Kind::kReduced;
  });
  Compute trimmed{.sources = compute.sources};
  std::vector<Expr> axes;
  for (const auto& [extent, is_reduction] : compute.axes) {
    axes.push_back(is_reduction && !reduces ? 0 : trimmed.add_axis(extent, is_reduction));
  }
  BodyCopier copy(compute.body, trimmed.body, std::move(axes));
  if (reduces) copy_reductions(compute, trimmed, copy);
  copy_stores(compute, trimmed, copy);
  computes.push_back(std::move(trimmed));
}

TensorId Graph::define(TensorType type, Compute compute, std::vector<Expr> indices, ScalarId value) {
  const TensorId tensor = add_tensor(std::move(type));
  compute.stores.push_back({.tensor = tensor, .indices = std::move(indices), .value = value});
  add(compute);
  return tensor;
}

ScalarId Graph::load(Compute& compute, TensorId tensor, std::vector<Expr> indices, Condition guard) const {
  const TensorType& type = type_of(tensor);
  if (type.element_count() == 0) return compute.body.constant(type.element, 0);
  return compute.body.load(tensor, type.element, std::move(indices), std::move(guard));
}

}  // namespace steppe::ir
