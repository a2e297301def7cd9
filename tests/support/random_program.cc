#include "support/random_program.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "support/program_draft.h"
#include "support/random_contractions.h"
#include "support/random_types.h"

namespace steppe::test {
namespace {

constexpr ContractionLimits kLimits = {.elements = kMostElements, .multiply_adds = 500'000};

Shape random_shape(Dice& dice) {
  constexpr double kUsualFewest = 1000;
  while (true) {
    Shape shape(dice.pick({0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4, 4, 5}));
    for (int64_t& extent : shape) extent = random_extent(dice);
    if (shape.size() == 1 && dice.percent(15)) shape[0] = dice.between(1000, 40'000);
    if (volume(shape) <= kMostElements && (volume(shape) >= kUsualFewest || dice.percent(12))) return shape;
  }
}

Value add_contraction(ProgramDraft& draft, const Contraction& contraction, const Value& lhs) {
  const Value rhs = draft.operand({lhs.element(), contraction.rhs});
  const ElementType result = draft.dice().percent(15) ? wider_type(lhs.element()) : lhs.element();
  return draft.text().op(contraction.op, {lhs, rhs}, {result, contraction.result}, contraction.attributes);
}

Value add_contraction_on(ProgramDraft& draft, const Value& x) {
  const bool convolve = x.rank() >= 2 && x.rank() <= 5 && draft.dice().percent(x.rank() == 2 ? 15 : 65);
  return add_contraction(draft, (convolve ? draw_convolution : draw_dot)(draft.dice(), x.shape(), kLimits), x);
}

// The callee is elementwise. Whatever arguments it asks for beyond `x`, the caller finds.
Values add_call(ProgramDraft& draft, const Value& x) {
  ProgramDraft callee(draft.dice());
  callee.offer(callee.text().argument(x.type));
  for (int64_t steps = draft.dice().between(1, 2); steps > 0; --steps) {
    callee.offer(add_elementwise(callee, callee.take()));
  }
  const Values results = callee.choose_results();
  std::vector<TensorType> types;
  for (const Value& result : results) types.push_back(result.type);
  Values operands = {x};
  const Values& formals = callee.text().arguments();
  for (size_t i = 1; i < formals.size(); ++i) operands.push_back(draft.operand(formals[i].type));
  return draft.text().op_with_results("func.call", operands, types, "callee = @" + draft.add_function(callee, results));
}

// As in softmax and normalization: a statistic along one dimension meets the elements that it came from.
Value add_normalization(ProgramDraft& draft, const Value& x) {
  const Value statistic = add_reduction(draft, x)[0];
  std::vector<int64_t> dimensions;
  for (int64_t d = 0; d < x.rank() && std::ssize(dimensions) < statistic.rank(); ++d) {
    if (x.shape()[d] == statistic.shape()[dimensions.size()]) dimensions.push_back(d);
  }
  const Value spread = draft.text().op("broadcast_in_dim", {draft.convert(statistic, x.element())}, x.type,
                                       array_attribute("broadcast_dimensions", dimensions));
  return draft.text().op(x.element() == ElementType::kBool ? "xor" : "subtract", {x, spread}, x.type);
}

Values add_step(ProgramDraft& draft, const Value& x) {
  const int64_t roll = draft.dice().between(0, 99);
  if (roll < 42) return {add_elementwise(draft, x)};
  if (roll < 76) return {add_movement(draft, x)};
  if (roll < 85) return add_reduction(draft, x);
  if (roll < 88) return {add_normalization(draft, x)};
  if (roll < 96) return {add_contraction_on(draft, x)};
  if (roll < 99) return add_call(draft, x);
  return {draft.text().op("optimization_barrier", {x}, x.type)};
}

Values add_indexed(ProgramDraft& draft, const Value& x) {
  const int64_t roll = draft.dice().between(0, 99);
  if (roll < 35) return {add_gather(draft, x)};
  if (roll < 70) return add_scatter(draft, x);
  return {(roll < 85 ? add_dynamic_slice : add_dynamic_update_slice)(draft, x, std::nullopt)};
}

Values add_windowed(ProgramDraft& draft, const Value& x) {
  return draft.dice().percent(70) ? add_reduce_window(draft, x) : Values{add_select_and_scatter(draft, x)};
}

Values add_sorting(ProgramDraft& draft, const Value& x) {
  if (x.rank() == 0 || draft.dice().percent(25)) return {add_map(draft, x)};
  if (draft.dice().percent(30)) return add_top_k(draft, x);
  // The reference interprets the comparator for each comparison.
  constexpr double kMostSorted = 3000;
  Value part = x;
  while (volume(part.shape()) > kMostSorted) part = add_dynamic_slice(draft, part, std::nullopt);
  return add_sort(draft, part);
}

Values add_control(ProgramDraft& draft, const Value& x, int depth) {
  const Step inner = [depth](ProgramDraft& nested, const Value& value) {
    const int64_t roll = nested.dice().between(0, 99);
    if (roll < 18 && depth < 3) return add_control(nested, value, depth + 1);
    if (roll < 85) return add_step(nested, value);
    return roll < 95 ? add_indexed(nested, value) : add_windowed(nested, value);
  };
  return draft.dice().percent(65) ? add_loop(draft, x, inner) : add_branches(draft, x, inner);
}

// One or two steps of a special kind, with ordinary ones around them to fuse with.
std::string program_with(uint64_t seed, const Step& special, double most_elements) {
  Dice dice(seed);
  ProgramDraft draft(dice);
  const double limit = dice.pick({40.0, most_elements / 10, most_elements});
  Shape shape = random_shape(dice);
  while (volume(shape) > limit) shape = random_shape(dice);
  draft.offer(draft.text().argument({random_element_type(dice), shape}));
  const auto repeat = [&](const Step& step, int64_t count) {
    for (; count > 0; --count) {
      for (const Value& value : step(draft, draft.take())) draft.offer(value);
    }
  };
  repeat(add_step, dice.pick({0, 0, 1, 2}));
  for (int64_t rounds = dice.between(1, 2); rounds > 0; --rounds) {
    repeat(special, 1);
    repeat(add_step, dice.pick({0, 0, 1, 2}));
  }
  return draft.finish();
}

}  // namespace

std::string random_indexed_program(uint64_t seed) { return program_with(seed, add_indexed, kMostElements); }
std::string random_windowed_program(uint64_t seed) { return program_with(seed, add_windowed, kMostElements); }
std::string random_sorting_program(uint64_t seed) { return program_with(seed, add_sorting, kMostElements / 5); }

std::string random_control_program(uint64_t seed) {
  const Step control = [](ProgramDraft& draft, const Value& x) { return add_control(draft, x, 1); };
  return program_with(seed, control, kMostElements / 2);
}

std::string random_factored_sum(uint64_t seed) {
  Dice dice(seed);
  ProgramDraft draft(dice);
  const ElementType element = random_element_type(dice);
  const Contraction drawn = (dice.percent(70) ? draw_convolution : draw_dot)(dice, std::nullopt, kLimits);
  const auto operand = [&](const Shape& shape, int kept_percent) {
    std::vector<int64_t> kept;
    for (int64_t d = 0; d < std::ssize(shape); ++d) {
      if (dice.percent(kept_percent)) kept.push_back(d);
    }
    return draft.text().op("broadcast_in_dim", {draft.text().argument({element, gather(shape, kept)})},
                           {element, shape}, array_attribute("broadcast_dimensions", kept));
  };
  const bool is_left_whole = dice.percent(50);
  const Value lhs = operand(drawn.lhs, is_left_whole ? 100 : 40);
  const Value rhs = operand(drawn.rhs, is_left_whole ? 40 : 90);
  draft.offer(draft.text().op(drawn.op, {lhs, rhs}, {element, drawn.result}, drawn.attributes));
  if (dice.percent(40)) draft.offer(add_elementwise(draft, draft.take()));
  return draft.finish();
}

std::string random_program(uint64_t seed) {
  Dice dice(seed);
  ProgramDraft draft(dice);
  const ElementType element = random_element_type(dice);
  if (dice.percent(25)) {
    const Contraction first = (dice.percent(70) ? draw_convolution : draw_dot)(dice, std::nullopt, kLimits);
    draft.offer(add_contraction(draft, first, draft.operand({element, first.lhs})));
  } else {
    draft.offer(draft.text().argument({element, random_shape(dice)}));
  }
  const int64_t ops = dice.between(3, 22);
  while (draft.text().op_count() < ops) {
    for (const Value& value : add_step(draft, draft.take())) draft.offer(value);
  }
  return draft.finish();
}

}  // namespace steppe::test
