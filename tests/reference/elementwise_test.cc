#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "reference/evaluate.h"

namespace steppe::test {
namespace {

using enum ElementType;
using reference::Scalar;

// Operands are lists such as "1.5, inf, nan".
std::string apply_as(std::string_view name, ElementType from, ElementType to, const std::vector<std::string>& lists,
                     std::string_view attributes = "") {
  const Shape shape = {std::ranges::count(lists[0], ',') + 1};
  std::vector<Constant> operands;
  for (std::string list : lists) {
    for (const char* word : {"-inf", "inf", "-nan", "nan"}) {
      for (size_t at = 0; (at = list.find(word)) != std::string::npos;) {
        list.replace(at, std::string_view(word).size(),
                     fmt::format("0x{:X}", encode(from, Scalar::real(std::stod(word)))));
      }
    }
    operands.push_back({{from, shape}, "[" + list + "]"});
  }
  return evaluate_op(name, operands, {to, shape}, attributes);
}

std::string apply(std::string_view name, ElementType type, const std::vector<std::string>& lists,
                  std::string_view attributes = "") {
  return apply_as(name, type, type, lists, attributes);
}

TEST(Elementwise, IntegerArithmeticWraps) {
  EXPECT_EQ(apply("add", kInt8, {"127, -3", "1, 5"}), "-128 2");
  EXPECT_EQ(apply("subtract", kUInt16, {"0, 9", "1, 4"}), "65535 5");
  EXPECT_EQ(apply("multiply", kInt64, {"4611686018427387904, -3", "2, 5"}), "-9223372036854775808 -15");
  EXPECT_EQ(apply("negate", kUInt8, {"1, 0"}), "255 0");
  EXPECT_EQ(apply("abs", kInt8, {"-128, -5, 5"}), "-128 5 5");
  EXPECT_EQ(apply("sign", kInt32, {"-7, 0, 7"}), "-1 0 1");
  EXPECT_EQ(apply("maximum", kUInt64, {"18446744073709551615, 1", "1, 2"}), "18446744073709551615 2");
  EXPECT_EQ(apply("minimum", kInt16, {"-1, 3", "1, 2"}), "-1 2");
}

TEST(Elementwise, IntegerDivisionNeverTraps) {
  EXPECT_EQ(apply("divide", kInt32, {"-7, 7, 5, -2147483648", "2, -2, 0, -1"}), "-3 -3 -1 -2147483648");
  EXPECT_EQ(apply("remainder", kInt32, {"-7, 7, 5, -2147483648", "2, -2, 0, -1"}), "-1 1 5 0");
  EXPECT_EQ(apply("divide", kInt64, {"-9223372036854775808", "-1"}), "-9223372036854775808");
  EXPECT_EQ(apply("divide", kUInt8, {"200, 5", "3, 0"}), "66 255");
  EXPECT_EQ(apply("remainder", kUInt8, {"200, 5", "3, 0"}), "2 5");
}

TEST(Elementwise, IntegerPower) {
  EXPECT_EQ(apply("power", kInt32, {"3, 0, 2, 1, -1, -1, 0, 2", "4, 0, -1, -5, -3, -4, -1, 32"}), "81 1 0 1 -1 1 0 0");
  EXPECT_EQ(apply("power", kUInt8, {"3, 255", "200, 255"}), "161 255");
}

TEST(Elementwise, Bits) {
  EXPECT_EQ(apply("and", kInt8, {"12, -1", "10, 5"}), "8 5");
  EXPECT_EQ(apply("or", kInt8, {"12, -1", "10, 5"}), "14 -1");
  EXPECT_EQ(apply("xor", kInt8, {"12, -1", "10, 5"}), "6 -6");
  EXPECT_EQ(apply("not", kUInt8, {"1"}), "254");
  EXPECT_EQ(apply("popcnt", kInt16, {"-1, 0, 5"}), "16 0 2");
  EXPECT_EQ(apply("count_leading_zeros", kInt16, {"-1, 0, 5"}), "0 16 13");
  EXPECT_EQ(apply("shift_left", kInt8, {"1, 1, 1", "7, 8, -1"}), "-128 0 0");
  EXPECT_EQ(apply("shift_right_logical", kInt8, {"-128, -1, -1", "1, 8, -1"}), "64 0 0");
  EXPECT_EQ(apply("shift_right_arithmetic", kInt8, {"-128, -9, 9", "1, 8, -1"}), "-64 -1 0");
  EXPECT_EQ(apply("shift_right_arithmetic", kUInt8, {"128, 127", "1, 1"}), "192 63");
}

TEST(Elementwise, Bools) {
  const std::vector<std::string> pairs = {"false, false, true, true", "false, true, false, true"};
  for (const char* name : {"add", "or", "maximum"}) EXPECT_EQ(apply(name, kBool, pairs), "false true true true");
  for (const char* name : {"multiply", "and", "minimum"}) {
    EXPECT_EQ(apply(name, kBool, pairs), "false false false true");
  }
  EXPECT_EQ(apply("xor", kBool, pairs), "false true true false");
  EXPECT_EQ(apply("not", kBool, {"false, true"}), "true false");
}

TEST(Elementwise, FloatArithmeticRoundsToItsType) {
  EXPECT_EQ(apply("add", kBFloat16, {"256.0, 256.0, inf", "1.0, 3.0, -inf"}), "256 260 nan");
  EXPECT_EQ(apply("add", kFloat16, {"65504.0, 65504.0", "15.0, 16.0"}), "65504 inf");
  EXPECT_EQ(apply("subtract", kFloat32, {"1.0, -0.0", "1.0e-8, 0.0"}), "1 -0");
  EXPECT_EQ(apply("multiply", kFloat16, {"0x0001, 0x0003", "0.5, 0.5"}), "0 1.1920929e-07");
  EXPECT_EQ(apply("divide", kFloat64, {"1.0, 1.0, 0.0", "3.0, -0.0, 0.0"}), "0.3333333333333333 -inf nan");
  EXPECT_EQ(apply("remainder", kFloat32, {"-7.5, 7.5, 1.0", "2.0, -2.0, 0.0"}), "-1.5 1.5 nan");
  EXPECT_EQ(apply("sqrt", kFloat32, {"9.0, -0.0, -1.0"}), "3 -0 nan");
  EXPECT_EQ(apply("chlo.square", kFloat32, {"-3.0"}), "9");
  EXPECT_EQ(apply("negate", kFloat32, {"0.0, -2.0"}), "-0 2");
  EXPECT_EQ(apply("abs", kFloat32, {"-0.0, -2.0"}), "0 2");
  EXPECT_EQ(apply("sign", kFloat32, {"-0.0, -2.0, nan, inf"}), "-0 -1 nan 1");
  EXPECT_EQ(apply("real", kFloat32, {"-2.0"}), "-2");
  EXPECT_EQ(apply("imag", kFloat32, {"-2.0"}), "0");
}

TEST(Elementwise, ExtremesPropagateNanAndOrderZeros) {
  const std::vector<std::string> pairs = {"nan, 1.0, -0.0, 0.0, -3.0", "1.0, -nan, 0.0, -0.0, -2.0"};
  EXPECT_EQ(apply("maximum", kFloat32, pairs), "nan nan 0 0 -2");
  EXPECT_EQ(apply("minimum", kFloat32, pairs), "nan nan -0 -0 -3");
  EXPECT_EQ(apply("clamp", kFloat32, {"0.0, 0.0, 5.0, 0.0", "-1.0, 2.0, 0.0, nan", "1.0, 1.0, 3.0, 1.0"}), "0 1 3 nan");
}

TEST(Elementwise, RoundingToWholeNumbers) {
  const std::vector<std::string> x = {"-2.5, -0.25, 0.5, 1.5"};
  EXPECT_EQ(apply("floor", kFloat32, x), "-3 -1 0 1");
  EXPECT_EQ(apply("ceil", kFloat32, x), "-2 -0 1 2");
  EXPECT_EQ(apply("round_nearest_afz", kFloat32, x), "-3 -0 1 2");
  EXPECT_EQ(apply("round_nearest_even", kFloat32, x), "-2 -0 0 2");
}

TEST(Elementwise, MathFunctions) {
  struct Case {
    const char* name;
    std::vector<std::string> operands;
    double expected;
  };
  // Computed with mpmath.
  const std::vector<Case> cases = {
      {"atan2", {"1.0", "-2.0"}, 2.677945044588987},
      {"cbrt", {"-5.0"}, -1.709975946676697},
      {"cosine", {"0.5"}, 0.8775825618903728},
      {"exponential", {"0.5"}, 1.6487212707001282},
      {"exponential_minus_one", {"1.0e-10"}, 1.00000000005e-10},
      {"log", {"0.5"}, -0.6931471805599453},
      {"log_plus_one", {"1.0e-10"}, 9.999999999500001e-11},
      {"logistic", {"0.5"}, 0.6224593312018546},
      {"power", {"2.5", "-1.5"}, 0.25298221281347033},
      {"rsqrt", {"3.0"}, 0.5773502691896257},
      {"sine", {"0.5"}, 0.479425538604203},
      {"tan", {"0.5"}, 0.5463024898437905},
      {"tanh", {"0.5"}, 0.46211715726000974},
      {"chlo.acos", {"0.5"}, 1.0471975511965979},
      {"chlo.acosh", {"1.5"}, 0.9624236501192069},
      {"chlo.asin", {"0.5"}, 0.5235987755982989},
      {"chlo.asinh", {"0.5"}, 0.48121182505960347},
      {"chlo.atan", {"0.5"}, 0.4636476090008061},
      {"chlo.atanh", {"0.5"}, 0.5493061443340549},
      {"chlo.cosh", {"0.5"}, 1.1276259652063807},
      {"chlo.sinh", {"0.5"}, 0.5210953054937474},
      {"chlo.tan", {"0.5"}, 0.5463024898437905},
      {"chlo.erf", {"0.5"}, 0.5204998778130465},
      {"chlo.erfc", {"0.5"}, 0.4795001221869535},
      {"chlo.erf_inv", {"-0.999"}, -2.3267537655135246},
      {"chlo.lgamma", {"-2.5"}, -0.056243716497674054},
      {"chlo.digamma", {"-2.25"}, 4.158583564657972},
      {"chlo.bessel_i1e", {"-2.5"}, -0.20658464953126657},
      {"chlo.bessel_i1e", {"20000.0"}, 0.002820895024138838},
      {"chlo.polygamma", {"0.0", "3.0"}, 0.9227843350984671},
      {"chlo.polygamma", {"2.0", "0.25"}, -129.32773993753693},
      {"chlo.zeta", {"1.125", "0.75"}, 9.135714974651188},
      {"chlo.zeta", {"30.0", "50.0"}, 2.4414857063006934e-51},
      {"chlo.zeta", {"3.0", "-4.25"}, -61.99063218366379},
  };
  for (const Case& c : cases) {
    EXPECT_DOUBLE_EQ(std::stod(apply(c.name, kFloat64, c.operands)), c.expected) << c.name << " " << c.operands.back();
  }
}

TEST(Elementwise, MathFunctionsAtTheEdges) {
  EXPECT_EQ(apply("log", kFloat32, {"0.0, -1.0, inf"}), "-inf nan inf");
  EXPECT_EQ(apply("rsqrt", kFloat32, {"-0.0, inf"}), "-inf 0");
  EXPECT_EQ(apply("logistic", kFloat32, {"-inf, inf"}), "0 1");
  EXPECT_EQ(apply("power", kFloat32, {"-2.0, -2.0, nan", "3.0, 0.5, 0.0"}), "-8 nan 1");
  EXPECT_EQ(apply("chlo.erf_inv", kFloat32, {"-1.0, 1.0, 2.0, nan"}), "-inf inf nan nan");
  EXPECT_EQ(apply("chlo.lgamma", kFloat32, {"0.0, -2.0, 1.0, -inf"}), "inf inf 0 inf");
  EXPECT_EQ(apply("chlo.digamma", kFloat32, {"0.0, -2.0, inf, -inf"}), "nan nan inf nan");
  EXPECT_EQ(apply("chlo.bessel_i1e", kFloat32, {"0.0, inf, nan"}), "0 0 nan");
  EXPECT_EQ(apply("chlo.polygamma", kFloat32, {"0.5, -1.0", "1.0, 1.0"}), "nan nan");
  EXPECT_EQ(apply("chlo.zeta", kFloat32, {"1.0, 0.5, 2.0, 3.0, 2.5", "1.0, 1.0, -1.0, -1.0, -0.5"}),
            "inf nan inf nan nan");
}

TEST(Elementwise, Classification) {
  const std::vector<std::string> x = {"-inf, 1.0, inf, nan"};
  EXPECT_EQ(apply_as("is_finite", kFloat16, kBool, x), "false true false false");
  EXPECT_EQ(apply_as("chlo.is_inf", kFloat16, kBool, x), "true false true false");
  EXPECT_EQ(apply_as("chlo.is_pos_inf", kFloat16, kBool, x), "false false true false");
  EXPECT_EQ(apply_as("chlo.is_neg_inf", kFloat16, kBool, x), "true false false false");
}

TEST(Elementwise, NextAfter) {
  EXPECT_EQ(apply("chlo.next_after", kBFloat16, {"256.0, 256.0, -256.0, 0.0, 1.0", "inf, 0.0, 0.0, -0.0, nan"}),
            "258 255 -255 -0 nan");
  EXPECT_EQ(apply("chlo.next_after", kFloat16, {"0.0, inf", "-1.0, 0.0"}), "-5.9604645e-08 65504");
}

TEST(Elementwise, Compare) {
  const auto compare = [](std::string_view direction, ElementType type, const std::vector<std::string>& lists,
                          std::string_view more = "") {
    return apply_as("compare", type, kBool, lists,
                    fmt::format("comparison_direction = #stablehlo<comparison_direction {}>{}", direction, more));
  };
  const std::vector<std::string> pairs = {"-2.0, -0.0, 2.0, nan", "-1.0, 0.0, 1.0, nan"};
  EXPECT_EQ(compare("LT", kFloat32, pairs), "true false false false");
  EXPECT_EQ(compare("LE", kFloat32, pairs), "true true false false");
  EXPECT_EQ(compare("EQ", kFloat32, pairs), "false true false false");
  EXPECT_EQ(compare("NE", kFloat32, pairs), "true false true true");
  EXPECT_EQ(compare("GE", kFloat32, pairs), "false true true false");
  EXPECT_EQ(compare("GT", kFloat32, pairs), "false false true false");
  EXPECT_EQ(compare("LT", kUInt8, {"1, 200", "200, 1"}), "true false");
  EXPECT_EQ(compare("LT", kInt8, {"1, -56", "-56, 1"}), "false true");
  const char* total = ", compare_type = #stablehlo<comparison_type TOTALORDER>";
  EXPECT_EQ(compare("LT", kBFloat16, {"-nan, -0.0, inf, nan", "-inf, 0.0, nan, nan"}, total), "true true true false");
  EXPECT_EQ(compare("EQ", kFloat32, pairs, total), "false false false true");
}

TEST(Elementwise, Convert) {
  EXPECT_EQ(apply_as("convert", kFloat32, kInt8, {"-1.9, 300.0, -inf, nan"}), "-1 127 -128 0");
  EXPECT_EQ(apply_as("convert", kFloat64, kUInt64, {"-1.0, 1.0e19, 2.0e19"}),
            "0 10000000000000000000 18446744073709551615");
  EXPECT_EQ(apply_as("convert", kFloat32, kBool, {"-0.0, 0.25, nan"}), "false true true");
  EXPECT_EQ(apply_as("convert", kInt32, kBool, {"0, 256"}), "false true");
  EXPECT_EQ(apply_as("convert", kBool, kInt8, {"false, true"}), "0 1");
  EXPECT_EQ(apply_as("convert", kInt16, kUInt8, {"-1, 257"}), "255 1");
  EXPECT_EQ(apply_as("convert", kInt8, kUInt32, {"-1"}), "4294967295");
}

TEST(Elementwise, ConvertRoundsOnce) {
  // Each is just above a tie, and would land on the tie in an intermediate type.
  EXPECT_EQ(apply_as("convert", kFloat64, kBFloat16, {"257.0000000001, 257.0"}), "258 256");
  EXPECT_EQ(apply_as("convert", kInt64, kFloat32, {"1152921573326323713"}), "1.1529216e+18");
}

TEST(Elementwise, Bitcast) {
  EXPECT_EQ(apply_as("bitcast_convert", kFloat32, kInt32, {"1.0, -0.0"}), "1065353216 -2147483648");
  EXPECT_EQ(apply_as("bitcast_convert", kFloat16, kBFloat16, {"2.0, 1.875"}), "2 1");
}

TEST(Elementwise, NarrowFloatsKeepEveryBitPattern) {
  for (ElementType type : {kFloat16, kBFloat16}) {
    for (uint64_t bits = 0; bits <= 0xFFFF; ++bits) ASSERT_EQ(encode(type, reference::decode(type, bits)), bits);
  }
}

TEST(Elementwise, ReducePrecision) {
  EXPECT_EQ(apply("reduce_precision", kFloat32, {"2049.0, 2051.0, 65519.0, 65520.0, -1.0e-5, nan"},
                  "exponent_bits = 5 : i32, mantissa_bits = 10 : i32"),
            "2048 2052 65504 inf -0 nan");
}

}  // namespace
}  // namespace steppe::test
