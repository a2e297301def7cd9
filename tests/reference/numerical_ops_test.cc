#include <gtest/gtest.h>

#include <cmath>
#include <complex>

#include "reference/compare.h"
#include "reference/evaluate.h"
#include "support/arrays.h"

namespace steppe::test {
namespace {

using enum ElementType;

TEST(TinyTypes, EveryCodeSurvivesFloat32AndText) {
  for (int i = static_cast<int>(kFloat4E2M1FN); i < kElementTypeCount; ++i) {
    const auto type = static_cast<ElementType>(i);
    for (uint64_t code = 0; code >> bit_width(type) == 0; ++code) {
      const reference::Scalar value = reference::decode(type, code);
      ASSERT_EQ(encode(type, value), code) << name_of(type);
      if (!std::isfinite(value.as_real())) continue;
      ASSERT_EQ(reference::round_to(type, value.as_real()), value.as_real()) << name_of(type);
      ASSERT_EQ(evaluate_op("convert", {{{type, {}}, fmt::format("{:e}", value.as_real())}}, {kFloat32, {}}),
                to_text(kFloat32, value))
          << name_of(type);
    }
  }
}

TEST(TinyTypes, RoundAndOverflow) {
  const auto converted = [](ElementType type, const char* values) {
    return evaluate_op("convert", {{{kFloat32, {4}}, values}}, {type, {4}});
  };
  EXPECT_EQ(converted(kFloat8E4M3FN, "[464.0, 465.0, 17.0, -0.0]"), "448 nan 16 -0");
  EXPECT_EQ(converted(kFloat8E4M3FNUZ, "[240.0, 248.0, 19.0, -0.0]"), "240 nan 20 0");
  EXPECT_EQ(converted(kFloat8E5M2, "[57344.0, 61440.0, 9.0, 11.0]"), "57344 inf 8 12");
  EXPECT_EQ(converted(kFloat4E2M1FN, "[100.0, -100.0, 0.25, 2.5]"), "6 -6 0 2");
  EXPECT_EQ(converted(kFloat8E8M0FNU, "[0.0, -1.0, 3.0, 5.0]"), "nan nan 4 4");
  EXPECT_EQ(converted(kInt4, "[100.0, -100.0, 7.9, -0.9]"), "7 -8 7 0");
  EXPECT_EQ(evaluate_op("add", {{{kInt4, {2}}, "[7, -8]"}, {{kInt4, {2}}, "[1, -1]"}}, {kInt4, {2}}), "-8 7");
}

TEST(Bitcast, PiecesAreLittleEndian) {
  EXPECT_EQ(evaluate_op("bitcast_convert", {{{kFloat32, {}}, "1.0"}}, {kUInt8, {4}}), "0 0 128 63");
  EXPECT_EQ(evaluate_op("bitcast_convert", {{{kInt4, {2, 2}}, "[[1, -1], [-1, 0]]"}}, {kUInt8, {2}}), "241 15");
}

TEST(ReducePrecision, WithoutAMantissa) {
  EXPECT_EQ(evaluate_op("reduce_precision", {{{kFloat32, {4}}, "[0xFFC00000, 1.5, 3.0, 3.5]"}}, {kFloat32, {4}},
                        "exponent_bits = 5, mantissa_bits = 0"),
            "inf 2 2 4");
}

TEST(ComplexNumbers, Arithmetic) {
  const TensorType type = {kComplex64, {2}};
  const Constant x = {type, "[(3.0, 4.0), (-4.0, 0.0)]"};
  const Constant y = {type, "[(3.0, -1.0), (0.0, 2.0)]"};
  EXPECT_EQ(evaluate_op("multiply", {x, y}, type), "13 9 -0 -8");
  EXPECT_EQ(evaluate_op("divide", {x, y}, type), "0.5 1.5 0 2");
  EXPECT_EQ(evaluate_op("sqrt", {x}, type), "2 1 0 2");
  EXPECT_EQ(evaluate_op("abs", {x}, {kFloat32, {2}}), "5 4");
  EXPECT_EQ(evaluate_op("chlo.conj", {y}, type), "3 1 0 -2");
  EXPECT_EQ(evaluate_op("maximum", {x, y}, type), "3 4 0 2");
  EXPECT_EQ(evaluate_op("compare", {x, y}, {kBool, {2}}, "comparison_direction = GT"), "true false");
  EXPECT_EQ(evaluate_op("convert", {x}, {kInt8, {2}}), "3 -4");
  EXPECT_EQ(evaluate_op("dot", {x, y}, {kComplex64, {}}), "13 1");
  EXPECT_EQ(evaluate_op("log_plus_one", {{{kComplex128, {}}, "(1.0e-30, 0.0)"}}, {kComplex128, {}}), "1e-30 0");
}

TEST(Fourier, FollowsTheDefinition) {
  for (const int64_t length : {1, 12, 17, 45}) {
    FunctionText text;
    const Value x = text.argument({kComplex128, {length}});
    const stablehlo::Module module = stablehlo::read_module(text.as_function(
        "main", {text.op("fft", {x}, x.type, "fft_type = FFT, " + array_attribute("fft_length", {length}))}));
    const std::vector<Array> arguments = random_arguments_for(module, 1);
    const std::vector<Array> results = reference::interpret(module, views_of(arguments));
    const auto at = [](const Array& array, int64_t i) {
      return static_cast<const std::complex<double>*>(array.data())[i];
    };
    for (int64_t k = 0; k < length; ++k) {
      std::complex<double> sum;
      for (int64_t j = 0; j < length; ++j) {
        sum += at(arguments[0], j) *
               std::polar(1.0, -2 * M_PI * static_cast<double>(j * k % length) / static_cast<double>(length));
      }
      EXPECT_LT(std::abs(sum - at(results[0], k)), 1e-13);
    }
  }
}

TEST(Fourier, RealSignals) {
  EXPECT_EQ(evaluate_op("fft", {{{kFloat32, {2, 1}}, "[[5.0], [5.0]]"}}, {kComplex64, {2, 1}},
                        "fft_type = RFFT, fft_length = [1]"),
            "5 0 5 0");
  EXPECT_EQ(evaluate_op("fft", {{{kComplex64, {3}}, "[(20.0, 9.0), (2.0, -4.0), (4.0, 9.0)]"}}, {kFloat32, {4}},
                        "fft_type = IRFFT, fft_length = [4]"),
            "7 6 5 2");
}

TEST(Factorizations, ReadOneTriangle) {
  const TensorType type = {kFloat32, {2, 2}};
  const Constant a = {type, "[[4.0, 99.0], [2.0, 10.0]]"};
  EXPECT_EQ(evaluate_op("cholesky", {a}, type, "lower = true"), "2 0 1 3");
  EXPECT_EQ(evaluate_op("cholesky", {a}, type), "nan nan nan nan");
  const auto solved = [&](const TensorType& side, std::string_view attributes) {
    return evaluate_op("triangular_solve", {a, {side, "20.0"}}, side, attributes);
  };
  EXPECT_EQ(solved({kFloat32, {2, 1}}, "left_side = true, lower = true, transpose_a = NO_TRANSPOSE"), "5 1");
  EXPECT_EQ(solved({kFloat32, {2, 1}}, "left_side = true, lower = true, transpose_a = TRANSPOSE"), "4 2");
  EXPECT_EQ(solved({kFloat32, {1, 2}}, "lower = true, transpose_a = NO_TRANSPOSE"), "4 2");
  EXPECT_EQ(solved({kFloat32, {1, 2}}, "unit_diagonal = true, transpose_a = NO_TRANSPOSE"), "20 -1960");
}

// The known answers that the generators' authors give for a key and a counter of zero.
TEST(RandomBits, MatchThePublishedValues) {
  const auto bits = [](int64_t state, int64_t count, std::string_view algorithm) {
    const TensorType type = {kUInt64, {state}};
    return evaluate_results("rng_bit_generator", {{type, "0"}}, {type, {kUInt32, {count}}},
                            fmt::format("rng_algorithm = {}", algorithm));
  };
  EXPECT_EQ(bits(2, 2, "THREE_FRY"), fmt::format("0 1; {} {}", 0x6b200159U, 0x99ba4efeU));
  EXPECT_EQ(bits(3, 4, "PHILOX"),
            fmt::format("0 1 0; {} {} {} {}", 0x6627e8d5U, 0xe169c58dU, 0xbc57ac4cU, 0x9b00dbd8U));
}

struct Judged {
  std::string op;
  std::string attributes;
  int operands = 1;
};

// The operands are computed, so they come with errors. They are also positive definite.
std::string program(const Judged& judged, ElementType working) {
  FunctionText text;
  const TensorType type = {working, {6, 6}};
  const auto iota = [&](int axis) {
    return text.op("iota", {}, {kInt32, type.shape}, fmt::format("iota_dimension = {}", axis));
  };
  const Value row = iota(0);
  const Value diagonal = text.op("convert", {text.compare("EQ", row, iota(1))}, type);
  Values operands;
  for (int i = 0; i < judged.operands; ++i) {
    const Value x = text.op("convert", {text.argument({kComplex64, type.shape})}, type);
    operands.push_back(text.op("add",
                               {text.op("multiply", {x, text.constant(type, "(0.125, 0.03125)")}, type),
                                text.op("add", {diagonal, diagonal}, type)},
                               type));
  }
  return text.as_function(
      "main", {text.op("convert", {text.op(judged.op, operands, type, judged.attributes)}, {kComplex64, type.shape})});
}

TEST(NumericalBounds, AcceptHigherPrecisionAndRejectSmallMistakes) {
  std::vector<Judged> ops = {{"fft", "fft_type = IFFT, fft_length = [6, 6]"},
                             {"cholesky", "lower = true"},
                             {"triangular_solve", "transpose_a = ADJOINT", 2}};
  for (const char* name : {"multiply", "divide", "power", "dot"}) ops.push_back({name, "", 2});
  for (const char* name : {"exponential", "log", "sqrt", "tanh", "logistic", "sign", "chlo.asinh"})
    ops.push_back({name});
  for (const Judged& op : ops) {
    SCOPED_TRACE(op.op);
    const stablehlo::Module single = stablehlo::read_module(program(op, kComplex64));
    const std::vector<Array> arguments = random_arguments_for(single, 3);
    std::vector<Array> results =
        reference::interpret(stablehlo::read_module(program(op, kComplex128)), views_of(arguments));
    const reference::Comparison comparison = reference::check_results(single, views_of(arguments), results);
    EXPECT_TRUE(comparison.passed()) << comparison.description();
    EXPECT_EQ(comparison.results[0].uncertain, 0);
    static_cast<float*>(results[0].data())[0] += 0.002F;
    EXPECT_EQ(reference::check_results(single, views_of(arguments), results).results[0].wrong, 1);
  }
}

TEST(NumericalBounds, OnlyTheBitsOfExactValuesAreKnown) {
  FunctionText text;
  const Value x = text.argument({kFloat32, {3}});
  const TensorType halves = {kUInt16, {3, 2}};
  const Value exact = text.op("bitcast_convert", {text.op("negate", {x}, x.type)}, halves);
  const Value inexact = text.op("bitcast_convert", {text.op("sine", {x}, x.type)}, halves);
  const stablehlo::Module module = stablehlo::read_module(text.as_function("main", {exact, inexact}));
  const std::vector<Array> arguments = random_arguments_for(module, 0);
  const std::vector<Array> results = reference::interpret(module, views_of(arguments));
  const reference::Comparison comparison = reference::check_results(module, views_of(arguments), results);
  EXPECT_EQ(comparison.results[0].uncertain, 0);
  EXPECT_EQ(comparison.results[1].uncertain, 6);
}

TEST(NumericalBounds, AChoiceThatRoundingDecidesIsUncertain) {
  const stablehlo::Module module = stablehlo::read_module(R"(
    func.func @main(%x: tensor<f32>, %table: tensor<2xf32>) -> tensor<1xf32> {
      %e = stablehlo.exponential %x : tensor<f32>
      %back = stablehlo.log %e : tensor<f32>
      %less = stablehlo.compare LT, %back, %x : (tensor<f32>, tensor<f32>) -> tensor<i1>
      %i = stablehlo.convert %less : (tensor<i1>) -> tensor<i32>
      %r = stablehlo.dynamic_slice %table, %i, sizes = [1] : (tensor<2xf32>, tensor<i32>) -> tensor<1xf32>
      return %r : tensor<1xf32>
    })");
  const std::vector<Array> arguments = random_arguments_for(module, 0);
  std::vector<Array> results = reference::interpret(module, views_of(arguments));
  for (const int64_t choice : {0, 1}) {
    set_float(results[0], 0, float_at(arguments[1], choice));
    const reference::ResultComparison result =
        reference::check_results(module, views_of(arguments), results).results[0];
    EXPECT_EQ(result.wrong, 0);
    EXPECT_EQ(result.uncertain, 1);
  }
}

}  // namespace
}  // namespace steppe::test
