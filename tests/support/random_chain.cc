// What array code does all day, at the sizes that people use: count, pick, sort and look up. Every op keeps whole
// numbers whole and small, so on those the reference knows each result, and each index that is computed, exactly.
#include <fmt/format.h>

#include <algorithm>

#include "base/arithmetic.h"
#include "support/program_draft.h"
#include "support/random_contractions.h"
#include "support/random_program.h"

namespace steppe::test {
namespace {

using enum ElementType;

Shape everyday_shape(Dice& dice) {
  while (true) {
    Shape shape(dice.pick({1, 2, 2, 2, 3, 4}));
    for (int64_t& extent : shape) extent = dice.pick({1, 2, 3, 4, 4, 7, 8, 16, 17, 32, 64, 100, 128, 256, 1000, 1500});
    if (volume(shape) <= kMostElements) return shape;
  }
}

Value keep_small(ProgramDraft& draft, const Value& x) {
  if (x.element() == kBool) return draft.convert(x, kFloat32);
  return draft.text().op("remainder", {x, draft.splat(x.type, is_float(x.element()) ? "17.0" : "17")}, x.type);
}

// Constants would bring in fractions.
Value whole_operand(ProgramDraft& draft, const TensorType& type) {
  if (draft.dice().percent(50)) return draft.text().argument(type);
  return draft.convert(draft.operand({kInt8, type.shape}), type.element);
}

Value add_arithmetic(ProgramDraft& draft, const Value& x) {
  Dice& dice = draft.dice();
  FunctionText& text = draft.text();
  const Value other = whole_operand(draft, x.type);
  if (dice.percent(30)) {
    const Value is_more = text.compare("GT", x, other);
    return dice.percent(50) ? draft.convert(is_more, x.element()) : text.op("select", {is_more, x, other}, x.type);
  }
  return text.op(dice.pick({"add", "subtract", "multiply", "maximum"}), {x, other}, x.type);
}

Value add_product(ProgramDraft& draft, const Value& x) {
  const Contraction dot = draw_dot(draft.dice(), x.shape(), {.elements = kMostElements, .multiply_adds = 300'000});
  return draft.text().op(dot.op, {x, whole_operand(draft, {x.element(), dot.rhs})}, {x.element(), dot.result},
                         dot.attributes);
}

// Each row's own element, or its own place in another table: x[arange(n), (x > 0).sum(1) % m].
Value add_lookup(ProgramDraft& draft, const Value& x) {
  Dice& dice = draft.dice();
  FunctionText& text = draft.text();
  const Value table = dice.percent(70) ? x : whole_operand(draft, x.type);
  const int64_t dimension = dice.percent(60) ? x.rank() - 1 : dice.between(0, x.rank() - 1);
  const Value found = add_position(draft, x, dimension);
  const Value indices =
      text.op("remainder", {found, draft.splat(found.type, std::to_string(x.shape()[dimension]))}, found.type);
  Shape others = dice.permutation(x.rank());
  std::erase(others, dimension);
  std::ranges::sort(others);
  Shape in_indices = dice.permutation(x.rank() - 1);
  std::ranges::sort(in_indices);
  return text.op("gather", {table, indices}, {x.element(), indices.shape()},
                 fmt::format("dimension_numbers = #stablehlo.gather<collapsed_slice_dims = [{0}], "
                             "operand_batching_dims = [{1}], start_indices_batching_dims = [{2}], "
                             "start_index_map = [{0}], index_vector_dim = {3}>, {4}",
                             dimension, fmt::join(others, ", "), fmt::join(in_indices, ", "), x.rank() - 1,
                             array_attribute("slice_sizes", Shape(x.rank(), 1))));
}

Values add_everyday_step(ProgramDraft& draft, const Value& x) {
  // The reference interprets the comparator for each comparison.
  constexpr double kMostSorted = 3000;
  const int64_t roll = draft.dice().between(0, 99);
  if (x.rank() == 0 || x.type.element_count() == 0 || roll < 20) return {add_movement(draft, x)};
  if (roll < 38) return {add_arithmetic(draft, x)};
  if (roll < 48) return add_reduction(draft, x);
  if (roll < 60) return {add_lookup(draft, x)};
  if (roll < 70) return {add_gather(draft, x)};
  if (roll < 76) return add_scatter(draft, x);
  if (roll < 79) return {add_dynamic_slice(draft, x, std::nullopt)};
  if (roll < 82) return {add_dynamic_update_slice(draft, x, std::nullopt)};
  if (roll < 87) return add_reduce_window(draft, x);
  if (roll < 93 || volume(x.shape()) > kMostSorted) return {add_product(draft, x)};
  return draft.dice().percent(70) ? add_sort(draft, x) : add_top_k(draft, x);
}

}  // namespace

std::string random_chain(uint64_t seed) {
  Dice dice(seed);
  ProgramDraft draft(dice);
  const ElementType element = dice.pick({kFloat32, kFloat32, kFloat32, kInt32, kFloat64});
  draft.offer(draft.text().argument({element, everyday_shape(dice)}));
  for (int64_t steps = dice.pick({2, 4, 8, 16}); steps > 0; --steps) {
    if (dice.percent(15)) draft.offer(draft.text().argument({element, everyday_shape(dice)}));
    for (const Value& value : add_everyday_step(draft, draft.take()))
      draft.offer(value.element() == kBool || dice.percent(40) ? keep_small(draft, value) : value);
  }
  return draft.finish();
}

}  // namespace steppe::test
