#include "reference/elementwise_bounds.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <limits>

#include "support/dice.h"

namespace steppe::reference {
namespace {

using enum ElementType;
using test::Dice;

// An interval, and a value in it.
std::pair<Interval, Scalar> draw_operand(Dice& dice, ElementType type) {
  const double center = dice.percent(50) ? static_cast<double>(dice.between(-8, 8)) / 2
                                         : static_cast<double>(dice.between(-200'000, 200'000)) / 1000;
  const double reach = is_float(type) ? dice.pick({0.0, 1e-4, 0.1, 0.45, 3.0}) : dice.pick({0.0, 1.0, 5.0, 200.0});
  std::array<Scalar, 3> values;
  for (Scalar& value : values) {
    double x = center + (reach * static_cast<double>(dice.between(-16, 16)) / 16);
    if (dice.percent(3)) x = dice.pick({-kInfinity, kInfinity, -0.0, 0.0});
    value = convert({kFloat64, type}, Scalar::real(x));
    // A type without infinities overflows to NaN, which cannot end an interval.
    if (is_float(type) && std::isnan(value.as_real())) value = Scalar::real(1);
  }
  std::ranges::sort(values, [&](Scalar a, Scalar b) { return precedes(type, a, b); });
  const Interval interval = {values[0], values[2], is_float(type) && dice.percent(5)};
  return {interval, interval.may_be_nan && dice.percent(50) ? Interval::some_nan().high : values[1]};
}

void expect_sound(const stablehlo::Op& op, Signature types, int operand_count) {
  const IntervalFunction bound = interval_function(op, types);
  const ScalarFunction function = unrounded_function(op, types);
  Dice dice(0);
  for (int trial = 0; trial < 3000; ++trial) {
    std::vector<Interval> intervals;
    std::vector<Scalar> values;
    std::string text;
    for (int k = 0; k < operand_count; ++k) {
      const auto [interval, value] = draw_operand(dice, types.operand);
      intervals.push_back(interval);
      values.push_back(value);
      text += fmt::format(" {} in [{}, {}]", to_text(types.operand, value), to_text(types.operand, interval.low),
                          to_text(types.operand, interval.high));
    }
    Scalar result = function(values);
    if (is_float(types.result)) result = Scalar::real(round_to(types.result, result.as_real()));
    ASSERT_TRUE(bound(intervals).contains(types.result, result)) << op.name << " of " << name_of(types.operand) << text;
  }
}

void expect_sound(std::initializer_list<const char*> names, ElementType type, int operand_count) {
  for (const char* name : names) expect_sound({.name = name}, {type, type}, operand_count);
}

TEST(ElementwiseBounds, HoldEveryFloatResult) {
  for (ElementType type : {kBFloat16, kFloat64}) {
    expect_sound({"abs", "cbrt", "ceil", "cosine", "exponential", "exponential_minus_one", "floor", "log"}, type, 1);
    expect_sound({"log_plus_one", "logistic", "negate", "round_nearest_afz", "round_nearest_even", "rsqrt"}, type, 1);
    expect_sound({"sign", "sine", "sqrt", "tan", "tanh", "chlo.acos", "chlo.acosh", "chlo.asin", "chlo.asinh"}, type,
                 1);
    expect_sound({"chlo.atan", "chlo.atanh", "chlo.bessel_i1e", "chlo.cosh", "chlo.sinh", "chlo.digamma"}, type, 1);
    expect_sound({"chlo.erf", "chlo.erfc", "chlo.erf_inv", "chlo.lgamma", "chlo.square"}, type, 1);
    expect_sound({"add", "subtract", "multiply", "divide", "remainder", "power", "atan2"}, type, 2);
    expect_sound({"maximum", "minimum", "chlo.next_after", "chlo.polygamma", "chlo.zeta"}, type, 2);
    expect_sound({"clamp"}, type, 3);
    expect_sound({.name = "is_finite"}, {type, kBool}, 1);
  }
}

TEST(ElementwiseBounds, HoldEveryIntegerResult) {
  for (ElementType type : {kInt8, kUInt8, kInt64}) {
    expect_sound({"negate", "not", "popcnt"}, type, 1);
    expect_sound({"add", "subtract", "multiply", "divide", "xor", "maximum", "shift_left"}, type, 2);
    expect_sound({"clamp"}, type, 3);
  }
}

TEST(ElementwiseBounds, HoldEveryComparisonAndConversion) {
  const auto types = {kBool,    kInt4,    kInt8,         kUInt8,        kInt64,          kFloat16,      kBFloat16,
                      kFloat32, kFloat64, kFloat4E2M1FN, kFloat8E4M3FN, kFloat8E5M2FNUZ, kFloat8E8M0FNU};
  for (ElementType from : types) {
    for (ElementType to : types) expect_sound({.name = "convert"}, {from, to}, 1);
    for (const std::string direction : {"EQ", "LT", "GE"}) {
      for (const std::string order : {"FLOAT", "TOTALORDER"}) {
        expect_sound({.name = "compare", .attributes = {{"comparison_direction", direction}, {"compare_type", order}}},
                     {from, kBool}, 2);
      }
    }
  }
}

}  // namespace
}  // namespace steppe::reference
