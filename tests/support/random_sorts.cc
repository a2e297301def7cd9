// The ops that order elements, and map.
#include <fmt/format.h>

#include "reference/scalar.h"
#include "support/program_draft.h"
#include "support/random_types.h"

namespace steppe::test {
namespace {

using enum ElementType;

// As JAX prepares a float key: one zero and one NaN.
Value canonical(FunctionText& text, const Value& key) {
  const Value zero = text.constant(key.type, "0.0");
  const uint64_t nan = encode(key.element(), reference::Scalar::real(std::numeric_limits<double>::quiet_NaN()));
  const Value one_zero = text.op("select", {text.compare("EQ", key, zero), zero, key}, key.type);
  const Value is_nan = text.compare("NE", key, key);
  return text.op("select", {is_nan, text.constant(key.type, fmt::format("0x{:X}", nan)), one_zero}, key.type);
}

// Compares the first `keys` pairs in turn.
Value goes_before(ProgramDraft& draft, const Values& pairs, size_t keys) {
  Dice& dice = draft.dice();
  FunctionText& text = draft.text();
  const TensorType flag = {kBool, {}};
  std::optional<Value> later;
  for (size_t k = keys; k-- > 0;) {
    Values pair = {pairs[2 * k], pairs[(2 * k) + 1]};
    const ElementType type = pair[0].element();
    const int64_t roll = dice.between(0, 99);
    for (Value& key : pair) {
      if (roll < 50 && is_float(type)) key = canonical(text, key);
      if (roll >= 85 && (is_float(type) || is_signed_integer(type))) key = text.op("abs", {key}, key.type);
    }
    const Value before = text.compare(dice.pick({"LT", "LT", "GT"}), pair[0], pair[1], is_float(type));
    if (later) later = text.op("and", {text.compare("EQ", pair[0], pair[1], is_float(type)), *later}, flag);
    later = later ? text.op("or", {before, *later}, flag) : before;
  }
  return later.value_or(pairs[0]);
}

}  // namespace

// Keys are often arguments, because rounding leaves the order of computed ones in doubt.
Values add_sort(ProgramDraft& draft, const Value& x) {
  Dice& dice = draft.dice();
  Values operands = {x};
  if (dice.percent(45))
    operands.insert(operands.begin(), draft.text().argument({random_element_type(dice), x.shape()}));
  const size_t keys = dice.percent(25) ? operands.size() : 1;
  const int64_t dimension = dice.percent(55) ? x.rank() - 1 : dice.between(0, x.rank() - 1);
  if (dice.percent(35)) {
    operands.push_back(
        draft.text().op("iota", {}, {kInt32, x.shape()}, fmt::format("iota_dimension = {} : i64", dimension)));
  }
  std::vector<TensorType> pairs;
  for (const Value& operand : operands) pairs.insert(pairs.end(), 2, {operand.element(), {}});
  const std::string comparator =
      draft.region(pairs, [&](const Values& arguments) { return Values{goes_before(draft, arguments, keys)}; });
  return draft.text().op_with_results("sort", operands, types_of(operands),
                                      fmt::format("dimension = {} : i64, is_stable = true", dimension), comparator);
}

Values add_top_k(ProgramDraft& draft, const Value& x) {
  Dice& dice = draft.dice();
  Shape shape = x.shape();
  shape.back() = std::min(shape.back(), dice.percent(60) ? dice.between(1, 5) : dice.between(0, shape.back()));
  return draft.text().op_with_results("chlo.top_k", {x}, {{x.element(), shape}, {kInt32, shape}},
                                      fmt::format("k = {} : i64", shape.back()));
}

Value add_map(ProgramDraft& draft, const Value& x) {
  Dice& dice = draft.dice();
  Values operands = {x};
  if (dice.percent(60)) operands.push_back(draft.operand({random_element_type(dice), x.shape()}));
  std::vector<TensorType> scalars;
  for (const Value& operand : operands) scalars.push_back({operand.element(), {}});
  Value result;
  const std::string region = draft.region(scalars, [&](const Values& arguments) {
    result = add_elementwise(draft, arguments[0]);
    if (arguments.size() > 1)
      result = draft.text().op("add", {result, draft.convert(arguments[1], result.element())}, result.type);
    return Values{result};
  });
  std::vector<int64_t> dimensions(x.rank());
  std::iota(dimensions.begin(), dimensions.end(), 0);
  return draft.text().op_with_results("map", operands, {{result.element(), x.shape()}},
                                      array_attribute("dimensions", dimensions), region)[0];
}

}  // namespace steppe::test
