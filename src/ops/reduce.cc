#include "ops/reduce.h"

#include <algorithm>

#include "ops/elementwise.h"

namespace steppe::ops {
namespace {

using Scalars = std::vector<ScalarId>;
// Gives the final values from the initial ones and the elements, all in the results' types.
using Combine = std::function<Scalars(Compute&, const Scalars& initials, const Scalars& elements)>;

std::vector<TensorId> reduce_with(const Builder& builder, const Reduce& op, const Combine& combine) {
  std::vector<TensorId> tensors;
  tensors.reserve(op.results.size());
  for (const TensorType& type : op.results) tensors.push_back(builder.graph.add_tensor(type));
  if (op.results[0].element_count() == 0) return tensors;

  Compute compute = builder.start();
  std::vector<Expr> indices;
  std::vector<Expr> kept;
  for (int64_t extent : builder.shape_of(op.inputs[0])) {
    const bool is_reduced = std::ranges::count(op.dimensions, std::ssize(indices)) != 0;
    indices.push_back(compute.add_axis(extent, is_reduced));
    if (!is_reduced) kept.push_back(indices.back());
  }
  Scalars initials;
  Scalars elements;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const ElementType type = op.results[i].element;
    initials.push_back(compute.body.convert(builder.graph.load(compute, op.initials[i], {}), type));
    elements.push_back(compute.body.convert(builder.graph.load(compute, op.inputs[i], indices), type));
  }
  const Scalars finals = compute.domain.never() ? initials : combine(compute, initials, elements);
  for (size_t i = 0; i < tensors.size(); ++i) compute.stores.push_back({tensors[i], kept, {}, finals[i]});
  builder.graph.add(compute);
  return tensors;
}

}  // namespace

std::vector<TensorId> reduce(const Builder& builder, const Reduce& op, std::span<const ScalarOp> combiners) {
  return reduce_with(builder, op, [&](Compute& compute, const Scalars& initials, const Scalars& elements) {
    Body& body = compute.body;
    Scalars finals;
    for (size_t i = 0; i < elements.size(); ++i) {
      const ElementType type = op.results[i].element;
      ScalarId total = body.convert(elements[i], widened(type));
      if (compute.reduction_axes() != 0) total = compute.reduce(combiners[i], total);
      finals.push_back(body.convert(body.apply(combiners[i], {body.convert(initials[i], widened(type)), total}), type));
    }
    return finals;
  });
}

std::vector<TensorId> fold(const Builder& builder, const Reduce& op, const FoldFunction& function) {
  return reduce_with(builder, op, [&](Compute& compute, const Scalars& initials, const Scalars& elements) {
    const bool is_one_step = compute.reduction_axes() == 0;
    Scalars so_far = initials;
    for (size_t i = 0; i < so_far.size() && !is_one_step; ++i) {
      so_far[i] = compute.body.reduced(static_cast<int>(i), op.results[i].element);
    }
    Scalars arguments = so_far;
    arguments.insert(arguments.end(), elements.begin(), elements.end());
    Scalars next = function(compute, arguments);
    if (is_one_step) return next;
    for (size_t i = 0; i < next.size(); ++i) compute.reductions.push_back({std::nullopt, next[i], initials[i]});
    return so_far;
  });
}

}  // namespace steppe::ops
