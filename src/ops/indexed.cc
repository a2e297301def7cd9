#include "ops/indexed.h"

#include "ops/placement.h"

namespace steppe::ops {
namespace {

Shifts clamped_starts(const Builder& builder, Compute& compute, std::span<const TensorId> starts, const Type& whole,
                      const Type& part) {
  Shifts shifts;
  for (int i = 0; i < std::ssize(starts); ++i) {
    const Expr room = whole.size(i) - part.size(i);
    if (room == 0) continue;
    shifts[i] = clamp(compute.body, builder.graph.load(compute, starts[i], {}), room).shift;
  }
  return shifts;
}

}  // namespace

TensorId dynamic_slice(const Builder& builder, const Type& result, TensorId operand, std::span<const TensorId> starts) {
  return builder.define(result, [&](Compute& compute, const std::vector<Expr>& indices) {
    const Shifts shifts = clamped_starts(builder, compute, starts, builder.graph.type_of(operand), result);
    return builder.graph.load(compute, operand, indices, {}, shifts);
  });
}

TensorId dynamic_update_slice(const Builder& builder, TensorId operand, TensorId update,
                              std::span<const TensorId> starts) {
  if (builder.graph.type_of(update).element_count() == 0) return operand;
  if (builder.graph.type_of(update) == builder.graph.type_of(operand)) return update;
  const TensorId result = builder.copy(operand);
  Compute compute = builder.start();
  ir::Store store{.tensor = result, .indices = compute.add_axes(builder.shape_of(update))};
  store.value = builder.graph.load(compute, update, store.indices);
  store.guard = within(store.indices, builder.graph.type_of(update));
  store.shifts = clamped_starts(builder, compute, starts, builder.graph.type_of(result), builder.graph.type_of(update));
  compute.stores.push_back(store);
  builder.graph.add(compute);
  return result;
}

TensorId gather(const Builder& builder, const Type& result, TensorId operand, const WindowMap& map) {
  return builder.define(result, [&](Compute& compute, const std::vector<Expr>& element) {
    const std::vector<Expr> shape = builder.graph.type_of(operand).sizes();
    std::vector<Expr> indices;
    Shifts shifts;
    for (const auto& [index, window, start] : place(builder, compute, map, element, result, shape.size())) {
      const int dimension = static_cast<int>(indices.size());
      if (start && (shape[dimension] - window).range().high > 0)
        shifts[dimension] = clamp(compute.body, *start, shape[dimension] - window).shift;
      indices.push_back(index);
    }
    return builder.graph.load(compute, operand, indices, {}, shifts);
  });
}

}  // namespace steppe::ops
