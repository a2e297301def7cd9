#include "reference/compare.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <functional>
#include <limits>
#include <numeric>

#include "reference/interpreter.h"
#include "reference/random_arguments.h"
#include "stablehlo/read.h"
#include "support/arrays.h"
#include "support/random_contractions.h"
#include "support/random_program.h"

namespace steppe::test {
namespace {

using enum ElementType;
using reference::ResultComparison;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

Array floats(ElementType type, const std::vector<double>& values) {
  Array array({type, {std::ssize(values)}});
  for (int64_t i = 0; i < std::ssize(values); ++i) set_float(array, i, values[i]);
  return array;
}

// Judges `got` as the result of what `build` makes of the arguments.
ResultComparison judge(const std::function<Value(FunctionText&, const Values&)>& build,
                       const std::vector<Array>& arguments, const Array& got) {
  FunctionText text;
  for (const Array& argument : arguments) text.argument(argument.type());
  const Value result = build(text, text.arguments());
  const stablehlo::Module module = stablehlo::read_module(text.as_function("main", {result}));
  return reference::check_results(module, views_of(arguments), {&got, 1}).results.at(0);
}

// The first op takes all the arguments, and each later one the result so far.
auto chain(const std::vector<std::string>& names) {
  return [=](FunctionText& text, Values operands) {
    for (const std::string& name : names) operands = {text.op(name, operands, operands[0].type)};
    return operands[0];
  };
}

TEST(Compare, NamesTheWorstElement) {
  const ResultComparison result =
      judge(chain({"negate"}), {floats(kFloat32, {1, 2, 3})}, floats(kFloat32, {-1, 2, -3}));
  EXPECT_FALSE(result.passed());
  EXPECT_THAT(result.index, testing::ElementsAre(1));
  EXPECT_EQ(result.description,
            "float32[3]: 1 of 3 elements are wrong; worst at [1]: got 2, wanted -2 (error 4, tolerance 0)");
}

TEST(Compare, RefusesResultsOfAnotherType) {
  EXPECT_THAT([] { judge(chain({"negate"}), {floats(kFloat32, {1})}, floats(kFloat64, {-1})); },
              testing::ThrowsMessage<InputError>("result 0: got float64[1], expected float32[1]"));
}

TEST(Compare, NanAndInfinitiesMustMatch) {
  const std::vector<Array> x = {floats(kFloat32, {-1, 0, kInfinity, 1})};
  EXPECT_EQ(judge(chain({"log"}), x, floats(kFloat32, {kNaN, -kInfinity, kInfinity, 0})).wrong, 0);
  EXPECT_EQ(judge(chain({"log"}), x, floats(kFloat32, {0, kInfinity, 3e38, kNaN})).wrong, 4);
}

TEST(Compare, BasicArithmeticIsExactButMathFunctionsAreNot) {
  const auto wrong = [](const char* name, float exact, int ulps) {
    for (int i = 0; i < ulps; ++i) exact = std::nextafter(exact, 100.0F);
    return judge(chain({name}), {floats(kFloat32, {3})}, floats(kFloat32, {exact})).wrong;
  };
  EXPECT_EQ(wrong("sqrt", std::sqrt(3.0F), 0), 0);
  EXPECT_EQ(wrong("sqrt", std::sqrt(3.0F), 1), 1);
  EXPECT_EQ(wrong("exponential", std::exp(3.0F), 3), 0);
  EXPECT_EQ(wrong("exponential", std::exp(3.0F), 9), 1);
}

TEST(Compare, AllowsFusedMultiplyAdd) {
  const auto multiply_add = [](FunctionText& text, const Values& x) {
    return text.op("add", {text.op("multiply", {x[0], x[0]}, x[0].type), x[1]}, x[0].type);
  };
  const double a = 1.1;
  const double c = -(a * a);
  const std::vector<Array> arguments = {floats(kFloat64, {a, a, a}), floats(kFloat64, {c, c, c})};
  const ResultComparison result = judge(multiply_add, arguments, floats(kFloat64, {0, std::fma(a, a, c), 1e-15}));
  EXPECT_EQ(result.wrong, 1);
  EXPECT_THAT(result.index, testing::ElementsAre(2));
}

TEST(Compare, AllowsExtraPrecisionUnlessAConvertRounds) {
  const auto add_and_subtract = [](FunctionText& text, const Values& x) {
    return text.op("subtract", {text.op("add", x, x[0].type), x[0]}, x[0].type);
  };
  const std::vector<Array> arguments = {floats(kBFloat16, {256, 256, 256}), floats(kBFloat16, {0.5, 0.5, 0.5})};
  EXPECT_EQ(judge(add_and_subtract, arguments, floats(kBFloat16, {0, 0.5, 1})).wrong, 1);

  const auto narrow_and_widen = [](FunctionText& text, const Values& x) {
    return text.op("convert", {text.op("convert", x, {kBFloat16, {2}})}, x[0].type);
  };
  EXPECT_EQ(judge(narrow_and_widen, {floats(kFloat32, {256.5, 256.5})}, floats(kFloat32, {256, 256.5})).wrong, 1);
}

TEST(Compare, AStepWithinTheErrorGoesEitherWayAndIsReported) {
  const std::vector<Array> x = {floats(kFloat32, {std::log(5.0), std::log(5.5)})};
  for (double first : {4, 5}) {
    const ResultComparison result = judge(chain({"exponential", "floor"}), x, floats(kFloat32, {first, 5}));
    EXPECT_EQ(result.wrong, 0);
  }
  EXPECT_EQ(judge(chain({"exponential", "floor"}), x, floats(kFloat32, {3, 4})).wrong, 2);
  EXPECT_EQ(judge(chain({"log", "sign"}), {floats(kFloat32, {1, 2})}, floats(kFloat32, {0, 1})).uncertain, 1);
}

Value row_sums(FunctionText& text, const Values& x) {
  const TensorType column = {kFloat32, {x[0].shape()[1]}};
  return text.op("dot_general", {x[0], text.constant(column, "1.0")}, {kFloat32, {x[0].shape()[0]}},
                 "dot_dimension_numbers = #stablehlo.dot<lhs_contracting_dimensions = [1], "
                 "rhs_contracting_dimensions = [0]>");
}

// Sums each row in float32, in `lanes` interleaved parts, taking its first term `first_weight` times.
Array sum_rows(const Array& matrix, int lanes, float first_weight = 1) {
  const int64_t columns = matrix.type().shape[1];
  std::vector<double> sums;
  for (int64_t row = 0; row < matrix.type().shape[0]; ++row) {
    const float* terms = static_cast<const float*>(matrix.data()) + (row * columns);
    std::vector<float> parts(lanes);
    for (int64_t i = columns - 1; i >= 0; --i) parts[i % lanes] += terms[i] * (i == 0 ? first_weight : 1);
    sums.push_back(std::accumulate(parts.begin(), parts.end(), 0.0F));
  }
  return floats(kFloat32, sums);
}

Array matrix_of(int64_t rows, int64_t columns, const std::function<double(int64_t column, double normal)>& term) {
  Array matrix = reference::random_arguments({{kFloat32, {rows, columns}}}, 1)[0];
  for (int64_t i = 0; i < rows * columns; ++i) set_float(matrix, i, term(i % columns, float_at(matrix, i)));
  return matrix;
}

TEST(Compare, AllowsSumsInAnyOrder) {
  const std::vector<std::function<double(int64_t, double)>> kinds = {
      [](int64_t, double x) { return x; },
      [](int64_t, double x) { return x * x; },
      [](int64_t, double x) { return std::exp(6 * x); },
      [](int64_t, double) { return 0.1; },
      [](int64_t i, double) { return i % 2 == 0 ? 0.7 : -0.7; },
      [](int64_t i, double) { return std::sin(i % 37); },
      [](int64_t i, double) { return 0.3 * static_cast<double>(i); },
  };
  for (int64_t columns : {3, 1000, 1100, 60'000}) {
    for (size_t kind = 0; kind < kinds.size(); ++kind) {
      const Array matrix = matrix_of(4, columns, kinds[kind]);
      for (int lanes : {1, 16}) {
        const ResultComparison result = judge(row_sums, {matrix}, sum_rows(matrix, lanes));
        EXPECT_TRUE(result.passed()) << columns << " terms of kind " << kind << ": " << result.description;
      }
    }
  }
}

TEST(Compare, CatchesADroppedOrDoubledTerm) {
  for (int64_t columns : {3, 1000, 1100, 131'072}) {
    const Array matrix = matrix_of(4, columns, [](int64_t i, double x) { return i == 0 ? 0.5 : x; });
    for (float weight : {0.0F, 2.0F}) {
      EXPECT_EQ(judge(row_sums, {matrix}, sum_rows(matrix, 8, weight)).wrong, 4) << columns << " terms";
    }
  }
}

// Moves every element on by one place, and counts those that then differ.
int64_t shift_elements(Array& array) {
  const int64_t size = size_of(array.type().element);
  auto* bytes = static_cast<std::byte*>(array.data());
  int64_t changed = 0;
  for (int64_t i = array.type().element_count() - 1; i > 0; --i) {
    changed += std::memcmp(bytes + (i * size), bytes + ((i - 1) * size), size) != 0 ? 1 : 0;
    std::memcpy(bytes + (i * size), bytes + ((i - 1) * size), size);
  }
  return changed;
}

// The random tests of the compiler are worth only as much as the checker can tell on their programs.
TEST(Compare, JudgesNearlyAllOfTheRandomPrograms) {
  constexpr uint64_t kSeeds = 40;
  for (auto* generate : {random_program, random_convolution, random_dot}) {
    double caught_shares = 0;
    double programs = 0;
    for (uint64_t seed = 0; seed < kSeeds; ++seed) {
      const stablehlo::Module module = stablehlo::read_module(generate(seed));
      const std::vector<Array> arguments = random_arguments_for(module, seed);
      std::vector<Array> results = reference::interpret(module, views_of(arguments));
      int64_t changed = 0;
      int64_t caught = 0;
      for (Array& result : results) changed += shift_elements(result);
      for (const auto& result : reference::check_results(module, views_of(arguments), results).results) {
        caught += result.wrong;
      }
      ASSERT_LE(caught, changed) << "seed " << seed;
      if (changed == 0) continue;
      caught_shares += static_cast<double>(caught) / static_cast<double>(changed);
      ++programs;
    }
    EXPECT_GT(programs, 0.7 * kSeeds);
    EXPECT_GT(caught_shares / programs, 0.95);
  }
}

}  // namespace
}  // namespace steppe::test
