#include "ops/placement.h"

namespace steppe::ops {
namespace {

using enum ScalarOp;

size_t position_in(Integers list, int64_t value) { return std::ranges::find(list, value) - list.begin(); }

}  // namespace

Clamped clamp(Body& body, ScalarId start, const Expr& limit, const Expr& offset) {
  const ElementType given = body[start].type;
  const int64_t reach = offset.range().high;
  const ElementType narrow = ir::index_type(limit.range().high + reach);
  const bool fits = size_of(given) < 4 || given == ElementType::kInt32;
  const ElementType type = fits ? narrow : ElementType::kInt64;
  const auto number = [&](const Expr& value) {
    return body.convert(
        value.is_constant() ? body.constant(ElementType::kInt64, value.offset()) : body.index_value(value), type);
  };
  if (given == ElementType::kUInt64)
    start = body.apply(kMinimum, {start, body.constant(given, limit.range().high + 1)});
  start = body.convert(start, type);
  if (reach > 0) {
    start = body.add_multiple(body.apply(kMinimum, {start, number(limit + 1)}), body.index_value(offset), 1, type);
  }
  const ScalarId zero = body.constant(type, 0);
  const ScalarId inside =
      limit == 0 ? zero : body.apply(kMinimum, {body.apply(kMaximum, {start, zero}), number(limit)});
  return {body.convert(inside, narrow), body.apply(kEqual, {inside, start})};
}

std::vector<Placement> place(const Builder& builder, Compute& compute, const WindowMap& map,
                             const std::vector<Expr>& element, const Type& windows, size_t rank,
                             const Condition& exists) {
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
      placements[i] = {element[dimension], windows.size(dimension)};
    }
  }
  for (int64_t i = 0; i < std::ssize(map.indexed_dimensions); ++i) {
    const bool has_parts = !map.index_parts.empty();
    if (has_vectors && !has_parts) in_indices[map.index_vector_dimension] = i;
    placements[map.indexed_dimensions[i]].start =
        builder.graph.load(compute, has_parts ? map.index_parts[i] : map.indices, in_indices, exists);
  }
  return placements;
}

}  // namespace steppe::ops
