#include <fmt/format.h>

#include <algorithm>

#include "support/program_draft.h"
#include "support/random_types.h"

namespace steppe::test {
namespace {

using enum ElementType;

Value unary(ProgramDraft& draft, std::string_view name, const Value& x) { return draft.text().op(name, {x}, x.type); }

Value binary(ProgramDraft& draft, std::string_view name, const Value& x) {
  Values operands = {x, draft.operand(x.type)};
  if (draft.dice().percent(40)) std::swap(operands[0], operands[1]);
  return draft.text().op(name, operands, x.type);
}

Value at_least(ProgramDraft& draft, const Value& x, std::string_view bound) {
  return draft.text().op("add", {unary(draft, "abs", x), draft.splat(x.type, bound)}, x.type);
}

// Operands are mostly brought into the function's domain, since a result full of NaN tests little.
Value math_function(ProgramDraft& draft, const Value& x) {
  Dice& dice = draft.dice();
  FunctionText& text = draft.text();
  const bool raw = dice.percent(15);
  switch (dice.between(0, 9)) {
    case 0:
    case 1: {
      const char* name = dice.pick({"sqrt", "rsqrt", "log", "log_plus_one", "chlo.lgamma", "chlo.digamma"});
      return unary(draft, name, raw ? x : unary(draft, "abs", x));
    }
    case 2: {
      const char* name = dice.pick({"chlo.asin", "chlo.acos", "chlo.atanh", "chlo.erf_inv"});
      if (raw) return unary(draft, name, x);
      const TensorType scalar = {x.element(), {}};
      return unary(draft, name,
                   text.op("clamp", {text.constant(scalar, "-0.95"), x, text.constant(scalar, "0.9")}, x.type));
    }
    case 3:
      switch (dice.between(0, 5)) {
        case 0: return unary(draft, "chlo.acosh", raw ? x : at_least(draft, x, "1.25"));
        case 1:
          return text.op("chlo.polygamma",
                         {draft.splat(x.type, dice.pick({"0.0", "1.0", "2.0", "3.0"})), at_least(draft, x, "0.5")},
                         x.type);
        case 2:
          return text.op("chlo.zeta", {at_least(draft, draft.operand(x.type), "1.5"), at_least(draft, x, "0.5")},
                         x.type);
        case 3: return binary(draft, "atan2", x);
        default: return text.op("power", {raw ? x : unary(draft, "abs", x), draft.operand(x.type)}, x.type);
      }
    default:
      return unary(draft,
                   dice.pick({"cbrt", "cosine", "exponential", "exponential_minus_one", "logistic", "sine", "tan",
                              "tanh", "chlo.asinh", "chlo.atan", "chlo.bessel_i1e", "chlo.cosh", "chlo.sinh",
                              "chlo.tan", "chlo.erf", "chlo.erfc"}),
                   x);
  }
}

Value float_op(ProgramDraft& draft, const Value& x) {
  Dice& dice = draft.dice();
  const int64_t roll = dice.between(0, 99);
  if (roll < 45) {
    return binary(draft, dice.pick({"add", "add", "subtract", "multiply", "multiply", "divide", "maximum", "minimum"}),
                  x);
  }
  if (roll < 75) return math_function(draft, x);
  if (roll < 83) return unary(draft, dice.pick({"abs", "negate", "chlo.square"}), x);
  if (roll < 91) {
    return unary(draft, dice.pick({"ceil", "floor", "round_nearest_afz", "round_nearest_even", "sign"}), x);
  }
  if (roll < 95) return binary(draft, dice.pick({"remainder", "chlo.next_after"}), x);
  if (roll < 96) return unary(draft, dice.pick({"real", "imag"}), x);
  if (roll < 98) {
    const char* name = dice.pick({"is_finite", "chlo.is_inf", "chlo.is_pos_inf", "chlo.is_neg_inf"});
    return draft.text().op(name, {x}, {kBool, x.shape()});
  }
  const int64_t exponent_bits = dice.between(2, 11);
  return draft.text().op(
      "reduce_precision", {x}, x.type,
      fmt::format("exponent_bits = {} : i32, mantissa_bits = {} : i32", exponent_bits, dice.between(1, 24)));
}

Value integer_op(ProgramDraft& draft, const Value& x) {
  Dice& dice = draft.dice();
  if (x.element() == kBool) {
    if (dice.percent(20)) return unary(draft, "not", x);
    return binary(draft, dice.pick({"and", "or", "xor", "add", "multiply", "maximum", "minimum"}), x);
  }
  if (is_signed_integer(x.element()) && dice.percent(8)) return unary(draft, dice.pick({"abs", "sign"}), x);
  if (dice.percent(20)) return unary(draft, dice.pick({"negate", "not", "popcnt", "count_leading_zeros"}), x);
  return binary(
      draft,
      dice.pick({"add", "add", "subtract", "multiply", "multiply", "divide", "remainder", "power", "maximum", "minimum",
                 "and", "or", "xor", "shift_left", "shift_right_arithmetic", "shift_right_logical"}),
      x);
}

Value compare(ProgramDraft& draft, const Value& x) {
  const char* direction = draft.dice().pick({"LT", "LE", "GT", "GE", "LT", "GT", "EQ", "NE"});
  const bool total_order = is_float(x.element()) && draft.dice().percent(15);
  return draft.text().compare(direction, x, draft.operand(x.type), total_order);
}

Value select(ProgramDraft& draft, const Value& x) {
  if (x.element() == kBool && draft.dice().percent(80)) {
    const TensorType type = {random_element_type(draft.dice()), x.shape()};
    return draft.text().op("select", {x, draft.operand(type), draft.operand(type)}, type);
  }
  const Value condition = draft.dice().percent(15) ? draft.operand({kBool, {}}) : compare(draft, x);
  return draft.text().op("select", {condition, x, draft.operand(x.type)}, x.type);
}

Value clamp(ProgramDraft& draft, const Value& x) {
  const auto bound = [&] { return draft.operand({x.element(), draft.dice().percent(40) ? Shape() : x.shape()}); };
  return draft.text().op("clamp", {bound(), x, bound()}, x.type);
}

// The bits of a computed float are not known exactly, so they come from an argument.
Value bitcast(ProgramDraft& draft, const Value& x) {
  ElementType other = kBool;
  while (other == kBool || size_of(other) != size_of(x.element())) other = random_element_type(draft.dice());
  if (!is_float(x.element()) && !is_float(other)) return draft.text().op("bitcast_convert", {x}, {other, x.shape()});
  const Value cast = draft.text().op("bitcast_convert", {draft.text().argument({other, x.shape()})}, x.type);
  return draft.text().op("select", {compare(draft, x), x, cast}, x.type);
}

}  // namespace

Value add_elementwise(ProgramDraft& draft, const Value& x) {
  const int64_t roll = draft.dice().between(0, 99);
  if (roll < 11) return draft.text().op("convert", {x}, {random_element_type(draft.dice()), x.shape()});
  if (roll < 14) return compare(draft, x);
  if (roll < (x.element() == kBool ? 55 : 21)) return select(draft, x);
  if (roll < 24) return clamp(draft, x);
  if (roll < 26) return bitcast(draft, x);
  return is_float(x.element()) ? float_op(draft, x) : integer_op(draft, x);
}

}  // namespace steppe::test
