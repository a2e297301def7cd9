#include "ops/indexed.h"

#include <algorithm>

#include "ops/elementwise.h"

namespace steppe::ops {
namespace {

using enum ScalarOp;

bool has(Integers list, int64_t value) { return std::ranges::count(list, value) != 0; }
size_t position_in(Integers list, int64_t value) { return std::ranges::find(list, value) - list.begin(); }

struct Clamped {
  ScalarId shift;
  ScalarId is_unchanged;
};

// Brings start + offset into [0, limit], without overflow for any integer type.
Clamped clamp(Body& body, ScalarId start, int64_t limit, const Expr& offset = 0) {
  const ElementType given = body[start].type;
  const int64_t reach = offset.range().high;
  const ElementType narrow = ir::index_type(limit + reach);
  const bool fits = size_of(given) < 4 || given == ElementType::kInt32;
  const ElementType type = fits ? narrow : ElementType::kInt64;
  const auto number = [&](int64_t value) { return body.convert(body.constant(ElementType::kInt64, value), type); };
  if (given == ElementType::kUInt64) start = body.apply(kMinimum, {start, body.constant(given, limit + 1)});
  start = body.convert(start, type);
  if (reach > 0) {
    start = body.add_multiple(body.apply(kMinimum, {start, number(limit + 1)}), body.index_value(offset), 1, type);
  }
  const ScalarId zero = body.constant(type, 0);
  const ScalarId inside =
      limit == 0 ? zero : body.apply(kMinimum, {body.apply(kMaximum, {start, zero}), number(limit)});
  return {body.convert(inside, narrow), body.apply(kEqual, {inside, start})};
}

Shifts clamped_starts(const Builder& builder, Compute& compute, std::span<const TensorId> starts, Integers whole,
                      Integers part) {
  Shifts shifts;
  for (int i = 0; i < std::ssize(starts); ++i) {
    if (whole[i] == part[i]) continue;
    shifts[i] = clamp(compute.body, builder.graph.load(compute, starts[i], {}), whole[i] - part[i]).shift;
  }
  return shifts;
}

// Where an element of the windows lies along one dimension of the operand.
struct Placement {
  Expr index;
  int64_t window = 1;
  std::optional<ScalarId> start;
};

std::vector<Placement> place(const Builder& builder, Compute& compute, const WindowMap& map,
                             const std::vector<Expr>& element, Integers windows_shape, size_t rank) {
  std::vector<Expr> in_indices;
  for (int64_t i = 0; i < std::ssize(element); ++i) {
    if (!has(map.window_dimensions, i)) in_indices.push_back(element[i]);
  }
  const bool has_vectors = in_indices.size() < builder.shape_of(map.indices).size();
  if (has_vectors) in_indices.insert(in_indices.begin() + map.index_vector_dimension, 0);

  std::vector<Placement> placements(rank);
  size_t next_window = 0;
  for (int64_t i = 0; i < std::ssize(placements); ++i) {
    if (has(map.operand_batch, i)) {
      placements[i].index = in_indices[map.indices_batch[position_in(map.operand_batch, i)]];
    } else if (!has(map.dropped_dimensions, i)) {
      const int64_t dimension = map.window_dimensions[next_window++];
      placements[i] = {element[dimension], windows_shape[dimension]};
    }
  }
  for (int64_t i = 0; i < std::ssize(map.indexed_dimensions); ++i) {
    const bool has_parts = !map.index_parts.empty();
    if (has_vectors && !has_parts) in_indices[map.index_vector_dimension] = i;
    placements[map.indexed_dimensions[i]].start =
        builder.graph.load(compute, has_parts ? map.index_parts[i] : map.indices, in_indices);
  }
  return placements;
}

// Gives the updates' axes. Those along which two updates can meet are sequential.
std::vector<Expr> add_update_axes(const Builder& builder, Compute& compute, const Scatter& op) {
  const WindowMap& map = op.map;
  const std::vector<int64_t>& shape = builder.shape_of(op.updates[0]);
  std::vector<bool> is_sequential(shape.size());
  bool may_meet = false;
  for (int64_t i = 0, in_indices = 0; i < std::ssize(shape); ++i) {
    if (has(map.window_dimensions, i)) continue;
    in_indices += in_indices == map.index_vector_dimension ? 1 : 0;
    is_sequential[i] = !has(map.indices_batch, in_indices++) && !op.has_unique_indices;
    may_meet = may_meet || (is_sequential[i] && shape[i] > 1);
  }
  for (int64_t i = 0, window = 0; i < std::ssize(op.results[0].shape); ++i) {
    if (has(map.operand_batch, i) || has(map.dropped_dimensions, i)) continue;
    is_sequential[map.window_dimensions[window++]] = may_meet && has(map.indexed_dimensions, i);
  }
  std::vector<Expr> axes;
  axes.reserve(shape.size());
  for (size_t i = 0; i < shape.size(); ++i) {
    axes.push_back(compute.add_axis(ir::Axis{.extent = shape[i], .is_sequential = is_sequential[i]}));
  }
  return axes;
}

}  // namespace

TensorId dynamic_slice(const Builder& builder, const TensorType& result, TensorId operand,
                       std::span<const TensorId> starts) {
  return builder.define(result, [&](Compute& compute, const std::vector<Expr>& indices) {
    const Shifts shifts = clamped_starts(builder, compute, starts, builder.shape_of(operand), result.shape);
    return builder.graph.load(compute, operand, indices, {}, shifts);
  });
}

TensorId dynamic_update_slice(const Builder& builder, TensorId operand, TensorId update,
                              std::span<const TensorId> starts) {
  if (builder.graph.type_of(update).element_count() == 0) return operand;
  if (builder.shape_of(update) == builder.shape_of(operand)) return update;
  const TensorId result = builder.copy(operand);
  Compute compute = builder.start();
  ir::Store store{.tensor = result, .indices = compute.add_axes(builder.shape_of(update))};
  store.value = builder.graph.load(compute, update, store.indices);
  store.shifts = clamped_starts(builder, compute, starts, builder.shape_of(result), builder.shape_of(update));
  compute.stores.push_back(store);
  builder.graph.add(compute);
  return result;
}

TensorId gather(const Builder& builder, const TensorType& result, TensorId operand, const WindowMap& map) {
  return builder.define(result, [&](Compute& compute, const std::vector<Expr>& element) {
    const std::vector<int64_t>& shape = builder.shape_of(operand);
    std::vector<Expr> indices;
    Shifts shifts;
    for (const auto& [index, window, start] : place(builder, compute, map, element, result.shape, shape.size())) {
      const int dimension = static_cast<int>(indices.size());
      if (start && shape[dimension] > window)
        shifts[dimension] = clamp(compute.body, *start, shape[dimension] - window).shift;
      indices.push_back(index);
    }
    return builder.graph.load(compute, operand, indices, {}, shifts);
  });
}

std::vector<TensorId> scatter(const Builder& builder, const Scatter& op, const RegionFunction& combine) {
  std::vector<TensorId> results;
  results.reserve(op.results.size());
  for (size_t i = 0; i < op.results.size(); ++i) {
    results.push_back(map(builder, op.results[i], op.operands.subspan(i, 1),
                          [&](Body& body, const auto& old) { return body.convert(old[0], op.results[i].element); }));
  }
  const std::vector<int64_t>& shape = op.results[0].shape;
  if (op.results[0].element_count() == 0 || builder.graph.type_of(op.updates[0]).element_count() == 0) return results;

  Compute compute = builder.start();
  Body& body = compute.body;
  const std::vector<Expr> element = add_update_axes(builder, compute, op);
  ir::Store store;
  for (const auto& [index, window, start] :
       place(builder, compute, op.map, element, builder.shape_of(op.updates[0]), shape.size())) {
    const int dimension = static_cast<int>(store.indices.size());
    const bool moves_whole = !start || op.drops_whole_windows;
    store.indices.push_back(moves_whole ? index : 0);
    if (!start) continue;
    const auto [shift, is_inside] =
        moves_whole ? clamp(body, *start, shape[dimension] - window) : clamp(body, *start, shape[dimension] - 1, index);
    store.shifts[dimension] = shift;
    store.predicate = store.predicate ? body.apply(kAnd, {*store.predicate, is_inside}) : is_inside;
  }
  std::vector<ScalarId> arguments;
  arguments.reserve(2 * results.size());
  for (TensorId result : results)
    arguments.push_back(builder.graph.load(compute, result, store.indices, {}, store.shifts));
  for (size_t i = 0; i < results.size(); ++i) {
    arguments.push_back(body.convert(builder.graph.load(compute, op.updates[i], element), op.results[i].element));
  }
  const std::vector<ScalarId> values = combine(compute, arguments);
  for (size_t i = 0; i < results.size(); ++i) {
    store.tensor = results[i];
    store.value = values[i];
    compute.stores.push_back(store);
  }
  builder.graph.add(compute);
  return results;
}

}  // namespace steppe::ops
