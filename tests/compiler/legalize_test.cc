#include "legalize/legalize.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <optional>

#include "compiler/harness.h"
#include "stablehlo/read.h"
#include "support/function_text.h"
#include "support/random_contractions.h"
#include "support/random_program.h"

namespace steppe::test {
namespace {

using enum ElementType;

// The program with the element type in place of each $.
std::string instance(std::string_view program, ElementType type) {
  std::string text;
  for (const char c : program) text += c == '$' ? short_name(type) : std::string_view(&c, 1);
  return text;
}

void expect_agreement(std::string_view program, std::initializer_list<ElementType> types) {
  uint64_t seed = program.size();
  for (const ElementType type : types) {
    EXPECT_TRUE(agrees_with_reference(instance(program, type), trial_for_seed(seed++)));
  }
}

// One of each way to be carried.
void expect_agreement(std::string_view program) { expect_agreement(program, {kComplex64, kInt4, kFloat8E4M3FN}); }

int64_t count_ops(std::string_view program, std::string_view name) {
  const stablehlo::Module module = legalize::legalize(stablehlo::read_module(program));
  return std::ranges::count(module.main().body.ops, name, &stablehlo::Op::name);
}

// The program with one element type in place of another, if that leaves it valid.
std::optional<std::string> retyped(std::string program, ElementType from, ElementType to) {
  const std::string original = program;
  for (const char before : {'<', 'x'}) {
    const std::string name = fmt::format("{}{}>", before, short_name(from));
    for (size_t at = 0; (at = program.find(name, at)) != std::string::npos; at += short_name(to).size()) {
      program.replace(++at, short_name(from).size(), short_name(to));
    }
  }
  try {
    stablehlo::read_module(program);
  } catch (const InputError&) {
    return std::nullopt;
  }
  return program == original ? std::nullopt : std::optional(program);
}

TEST(Legalize, CompilesRandomPrograms) {
  constexpr std::array kGenerators = {random_program,          random_dot,
                                      random_convolution,      random_indexed_program,
                                      random_windowed_program, random_sorting_program,
                                      random_control_program};
  constexpr auto kChanges = std::to_array<std::pair<ElementType, ElementType>>({{kFloat32, kComplex64},
                                                                                {kFloat64, kComplex128},
                                                                                {kFloat32, kFloat8E4M3FN},
                                                                                {kBFloat16, kFloat8E5M2},
                                                                                {kFloat16, kFloat8E4M3FNUZ},
                                                                                {kFloat16, kFloat4E2M1FN},
                                                                                {kInt32, kInt4},
                                                                                {kUInt8, kUInt4},
                                                                                {kInt8, kInt2}});
  int checked = 0;
  for (uint64_t seed = 0; checked < 40; ++seed) {
    ASSERT_LT(seed, 2000U);
    const auto [from, to] = kChanges[seed % kChanges.size()];
    const auto program = retyped(kGenerators[seed % kGenerators.size()](seed), from, to);
    if (!program) continue;
    EXPECT_TRUE(agrees_with_reference(*program, trial_for_seed(seed)));
    ++checked;
  }
}

TEST(Legalize, MovesElements) {
  expect_agreement(R"(
    func.func @main(%x: tensor<4x5x$>, %fill: tensor<$>, %i: tensor<i4>, %rows: tensor<3x1xi32>, %p: tensor<i1>)
        -> (tensor<7x10x$>, tensor<3x5x$>, tensor<4x5x$>, tensor<0x5x$>) {
      %0 = stablehlo.transpose %x, dims = [1, 0] : (tensor<4x5x$>) -> tensor<5x4x$>
      %1 = stablehlo.reshape %0 : (tensor<5x4x$>) -> tensor<4x5x$>
      %2 = stablehlo.reverse %1, dims = [1] : tensor<4x5x$>
      %3 = stablehlo.concatenate %x, %2, dim = 1 : (tensor<4x5x$>, tensor<4x5x$>) -> tensor<4x10x$>
      %4 = stablehlo.pad %3, %fill, low = [0, 1], high = [0, -1], interior = [1, 0]
          : (tensor<4x10x$>, tensor<$>) -> tensor<7x10x$>
      %5 = "stablehlo.gather"(%x, %rows) {slice_sizes = array<i64: 1, 5>, dimension_numbers = #stablehlo.gather<
          offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>}
          : (tensor<4x5x$>, tensor<3x1xi32>) -> tensor<3x5x$>
      %6 = stablehlo.dynamic_slice %4, %i, %i, sizes = [2, 2] : (tensor<7x10x$>, tensor<i4>, tensor<i4>) -> tensor<2x2x$>
      %7 = stablehlo.iota dim = 1 : tensor<4x5x$>
      %8 = stablehlo.select %p, %7, %2 : tensor<i1>, tensor<4x5x$>
      %9 = stablehlo.dynamic_update_slice %8, %6, %i, %i
          : (tensor<4x5x$>, tensor<2x2x$>, tensor<i4>, tensor<i4>) -> tensor<4x5x$>
      %10 = stablehlo.slice %x [1:1, 0:5] : (tensor<4x5x$>) -> tensor<0x5x$>
      return %4, %5, %9, %10 : tensor<7x10x$>, tensor<3x5x$>, tensor<4x5x$>, tensor<0x5x$>
    })");
}

TEST(Legalize, ReadsConstants) {
  expect_agreement(R"(
    func.func @main() -> (tensor<2xcomplex<f32>>, tensor<3xcomplex<f64>>, tensor<3xi4>, tensor<2xf8E5M2>) {
      %0 = stablehlo.constant dense<[(1.0, -2.0), (3.5, 0.0)]> : tensor<2xcomplex<f32>>
      %1 = stablehlo.constant dense<(0.25, -7.0)> : tensor<3xcomplex<f64>>
      %2 = stablehlo.constant dense<[-8, -1, 7]> : tensor<3xi4>
      %3 = stablehlo.constant dense<-1.5> : tensor<2xf8E5M2>
      %4 = stablehlo.multiply %0, %0 : tensor<2xcomplex<f32>>
      %5 = stablehlo.sign %2 : tensor<3xi4>
      return %4, %1, %5, %3 : tensor<2xcomplex<f32>>, tensor<3xcomplex<f64>>, tensor<3xi4>, tensor<2xf8E5M2>
    })",
                   {kBool});
}

TEST(Legalize, Contracts) {
  expect_agreement(R"(
    func.func @main(%a: tensor<5x40x$>, %b: tensor<40x3x$>, %x: tensor<2x9x4x$>, %k: tensor<3x2x6x$>, %n: tensor<5x40xi8>)
        -> (tensor<5x3x$>, tensor<2x4x6x$>, tensor<5x3x$>) {
      %0 = stablehlo.dot_general %a, %b, contracting_dims = [1] x [0] : (tensor<5x40x$>, tensor<40x3x$>) -> tensor<5x3x$>
      %1 = stablehlo.convolution(%x, %k) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {stride = [2]}
          {feature_group_count = 2 : i64, batch_group_count = 1 : i64}
          : (tensor<2x9x4x$>, tensor<3x2x6x$>) -> tensor<2x4x6x$>
      %2 = stablehlo.dot_general %n, %b, contracting_dims = [1] x [0] : (tensor<5x40xi8>, tensor<40x3x$>) -> tensor<5x3x$>
      return %0, %1, %2 : tensor<5x3x$>, tensor<2x4x6x$>, tensor<5x3x$>
    })");
}

TEST(Legalize, CombinesInRegions) {
  for (const char* combiner : {"add", "multiply", "maximum"}) {
    const std::string region = fmt::format(
        "{{ ^bb0(%a: tensor<$>, %b: tensor<$>): %c = stablehlo.{} %a, %b : tensor<$> stablehlo.return %c : tensor<$> "
        "}}",
        combiner);
    expect_agreement(fmt::format(R"(
      func.func @main(%x: tensor<6x5x$>, %first: tensor<$>, %at: tensor<3x1xi2>, %u: tensor<3x5x$>)
          -> (tensor<6x$>, tensor<3x4x$>, tensor<6x5x$>, tensor<6x5x$>) {{
        %0 = "stablehlo.reduce"(%x, %first) ({0}) {{dimensions = array<i64: 1>}} : (tensor<6x5x$>, tensor<$>) -> tensor<6x$>
        %1 = "stablehlo.reduce_window"(%x, %first) ({0})
            {{window_dimensions = array<i64: 2, 2>, window_strides = array<i64: 2, 1>}}
            : (tensor<6x5x$>, tensor<$>) -> tensor<3x4x$>
        %2 = "stablehlo.scatter"(%x, %at, %u) ({0}) {{scatter_dimension_numbers = #stablehlo.scatter<
            update_window_dims = [1], inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}}
            : (tensor<6x5x$>, tensor<3x1xi2>, tensor<3x5x$>) -> tensor<6x5x$>
        %3 = "stablehlo.map"(%x, %x) ({0}) {{dimensions = array<i64: 0, 1>}} : (tensor<6x5x$>, tensor<6x5x$>) -> tensor<6x5x$>
        return %0, %1, %2, %3 : tensor<6x$>, tensor<3x4x$>, tensor<6x5x$>, tensor<6x5x$>
      }})",
                                 region));
  }
}

TEST(Legalize, SortsAndSelects) {
  expect_agreement(R"(
    func.func @main(%n: tensor<3x9xi8>, %x: tensor<3x9x$>, %source: tensor<3x6x$>, %first: tensor<$>)
        -> (tensor<3x9xi8>, tensor<3x9x$>, tensor<3x9x$>) {
      %0:2 = "stablehlo.sort"(%n, %x) ({
        ^bb0(%m: tensor<i8>, %k: tensor<i8>, %a: tensor<$>, %b: tensor<$>):
          %c = stablehlo.compare LT, %a, %b : (tensor<$>, tensor<$>) -> tensor<i1>
          stablehlo.return %c : tensor<i1>
      }) {is_stable = true} : (tensor<3x9xi8>, tensor<3x9x$>) -> (tensor<3x9xi8>, tensor<3x9x$>)
      %1 = "stablehlo.select_and_scatter"(%x, %source, %first) ({
        ^bb0(%a: tensor<$>, %b: tensor<$>):
          %c = stablehlo.compare GE, %a, %b : (tensor<$>, tensor<$>) -> tensor<i1>
          stablehlo.return %c : tensor<i1>
      }, {
        ^bb0(%a: tensor<$>, %b: tensor<$>):
          %c = stablehlo.add %a, %b : tensor<$>
          stablehlo.return %c : tensor<$>
      }) {window_dimensions = array<i64: 2, 3>, window_strides = array<i64: 1, 2>,
          padding = dense<[[0, 1], [3, 1]]> : tensor<2x2xi64>}
          : (tensor<3x9x$>, tensor<3x6x$>, tensor<$>) -> tensor<3x9x$>
      return %0#0, %0#1, %1 : tensor<3x9xi8>, tensor<3x9x$>, tensor<3x9x$>
    })");
}

TEST(Legalize, CarriesValuesThroughLoopsBranchesAndCalls) {
  expect_agreement(R"(
    func.func private @step(%a: tensor<7x$>, %b: tensor<7x$>) -> tensor<7x$> {
      %0 = stablehlo.subtract %b, %a : tensor<7x$>
      return %0 : tensor<7x$>
    }
    func.func private @next(%i: tensor<i32>) -> tensor<i32> {
      %one = stablehlo.constant dense<1> : tensor<i32>
      %0 = stablehlo.add %i, %one : tensor<i32>
      return %0 : tensor<i32>
    }
    func.func @main(%x: tensor<7x$>, %y: tensor<7x$>) -> tensor<7x$> {
      %zero = stablehlo.constant dense<0> : tensor<i32>
      %end = stablehlo.constant dense<3> : tensor<i32>
      %0:2 = stablehlo.while(%z = %x, %i = %zero) : tensor<7x$>, tensor<i32>
      cond {
        %c = stablehlo.compare LT, %i, %end : (tensor<i32>, tensor<i32>) -> tensor<i1>
        stablehlo.return %c : tensor<i1>
      } do {
        %w = "stablehlo.case"(%i) ({
          %v = func.call @step(%z, %y) : (tensor<7x$>, tensor<7x$>) -> tensor<7x$>
          stablehlo.return %v : tensor<7x$>
        }, {
          %v = func.call @step(%x, %z) : (tensor<7x$>, tensor<7x$>) -> tensor<7x$>
          stablehlo.return %v : tensor<7x$>
        }) : (tensor<i32>) -> tensor<7x$>
        %j = func.call @next(%i) : (tensor<i32>) -> tensor<i32>
        stablehlo.return %w, %j : tensor<7x$>, tensor<i32>
      }
      return %0#0 : tensor<7x$>
    })");
}

TEST(Legalize, PromotesInReductions) {
  for (const auto& [from, to] : {std::pair{kComplex64, kComplex128}, {kFloat8E5M2, kFloat32}, {kInt2, kInt4}}) {
    const std::string program = fmt::format(R"(
      func.func @main(%x: tensor<3x9x$>, %first: tensor<$>) -> tensor<3x{0}> {{
        %0 = "stablehlo.reduce"(%x, %first) ({{
          ^bb0(%a: tensor<{0}>, %b: tensor<{0}>):
            %c = stablehlo.add %a, %b : tensor<{0}>
            stablehlo.return %c : tensor<{0}>
        }}) {{dimensions = array<i64: 1>}} : (tensor<3x9x$>, tensor<$>) -> tensor<3x{0}>
        return %0 : tensor<3x{0}>
      }})",
                                            short_name(to));
    expect_agreement(program, {from});
  }
}

TEST(Legalize, ComputesInBaseTwo) {
  expect_agreement(R"(
    func.func @main(%x: tensor<300x$>) -> (tensor<300x$>, tensor<300x$>) {
      %0 = stablehlo.exp2 %x : tensor<300x$>
      %1 = stablehlo.log2 %x : tensor<300x$>
      return %0, %1 : tensor<300x$>, tensor<300x$>
    })",
                   {kFloat8E4M3FN, kBFloat16, kFloat32, kFloat64, kComplex64, kComplex128});
}

TEST(Legalize, ComputesComplexFunctions) {
  for (const ElementType type : {kComplex64, kComplex128}) {
    FunctionText text;
    const Value a = text.argument({type, {50}});
    const Value b = text.argument(a.type);
    Values results;
    for (const char* name : {"cbrt", "exponential_minus_one", "log_plus_one", "logistic", "negate", "rsqrt", "sign",
                             "chlo.conj", "chlo.square"}) {
      results.push_back(text.op(name, {a}, a.type));
    }
    for (const char* name : {"atan2", "divide", "maximum", "minimum", "power"}) {
      results.push_back(text.op(name, {a, b}, a.type));
    }
    results.push_back(text.op("clamp", {text.argument({type, {}}), a, b}, a.type));
    for (const ElementType to : {kBool, kInt8, kBFloat16, kComplex64, kComplex128, kFloat8E5M2}) {
      results.push_back(text.op("convert", {a}, {to, a.shape()}));
    }
    // Rounding makes real parts equal.
    const TensorType part{part_type(type), a.shape()};
    const auto coarse = [&](const Value& z) {
      return text.op("complex", {text.op("floor", {text.op("real", {z}, part)}, part), text.op("imag", {z}, part)},
                     z.type);
    };
    for (const char* direction : {"EQ", "NE", "LT", "LE", "GT", "GE"}) {
      results.push_back(text.compare(direction, coarse(a), coarse(b)));
    }
    EXPECT_TRUE(agrees_with_reference(text.as_function("main", results), trial_for_seed(size_of(type))));
  }
}

TEST(Legalize, ComputesEveryPairOfTinyIntegers) {
  for (const ElementType type : {kInt2, kInt4, kUInt2, kUInt4}) {
    FunctionText text;
    const Value a = text.op("iota", {}, {type, {16, 16}}, "iota_dimension = 0");
    const Value b = text.op("iota", {}, a.type, "iota_dimension = 1");
    Values results = {text.compare("LT", a, b)};
    for (const char* name : {"count_leading_zeros", "negate", "not", "popcnt"}) {
      results.push_back(text.op(name, {a}, a.type));
    }
    if (is_signed_integer(type)) results.push_back(text.op("abs", {a}, a.type));
    for (const char* name : {"add", "divide", "maximum", "multiply", "power", "remainder", "shift_left",
                             "shift_right_arithmetic", "shift_right_logical", "subtract", "xor", "chlo.mulhi"}) {
      results.push_back(text.op(name, {a, b}, a.type));
    }
    EXPECT_TRUE(agrees_with_reference(text.as_function("main", results), trial_for_seed(static_cast<int>(type))));
  }
}

TEST(Legalize, ReducesThePrecisionOfEveryTinyFloat) {
  for (const ElementType type : {kFloat6E3M2FN, kFloat8E3M4, kFloat8E4M3FN, kFloat8E4M3B11FNUZ, kFloat8E8M0FNU}) {
    Array codes({type, {int64_t{1} << bit_width(type)}});
    std::iota(static_cast<uint8_t*>(codes.data()), static_cast<uint8_t*>(codes.data()) + codes.type().byte_size(), 0);
    FunctionText text;
    const Value x = text.argument(codes.type());
    Values results;
    for (const auto& [exponent, mantissa] : {std::pair{4, 19}, {8, 1}, {2, 1}, {3, 2}}) {
      const std::string bits = fmt::format("exponent_bits = {}, mantissa_bits = {}", exponent, mantissa);
      results.push_back(text.op("reduce_precision", {x}, x.type, bits));
    }
    EXPECT_TRUE(agrees_with_reference(text.as_function("main", results), trial_for_seed(0), {codes}));
  }
}

TEST(Legalize, BitcastsBetweenWidths) {
  const std::vector<std::pair<ElementType, ElementType>> wide_and_narrow = {
      {kUInt64, kUInt32},     {kFloat32, kInt8},       {kInt64, kBFloat16},       {kInt16, kBool},
      {kUInt8, kInt4},        {kFloat32, kUInt2},      {kFloat6E2M3FN, kInt2},    {kInt4, kFloat4E2M1FN},
      {kInt8, kFloat8E4M3FN}, {kFloat16, kFloat8E5M2}, {kComplex128, kComplex64}, {kComplex64, kComplex64}};
  uint64_t seed = 0;
  for (const auto& [wide, narrow] : wide_and_narrow) {
    const TensorType whole{wide, {3, 5}};
    TensorType pieces{narrow, whole.shape};
    if (bit_width(wide) > bit_width(narrow)) pieces.shape.push_back(bit_width(wide) / bit_width(narrow));
    FunctionText text;
    const Values results = {text.op("bitcast_convert", {text.argument(whole)}, pieces),
                            text.op("bitcast_convert", {text.argument(pieces)}, whole)};
    EXPECT_TRUE(agrees_with_reference(text.as_function("main", results), trial_for_seed(seed++)));
  }
}

TEST(Legalize, GeneratesRandomBits) {
  // The counter's low half carries within the first blocks.
  constexpr std::array<uint64_t, 3> kState = {0x0123456789abcdef, ~uint64_t{1}, 0xfedcba9876543210};
  const std::vector<TensorType> outputs = {{kUInt32, {}},       {kUInt64, {}},    {kUInt32, {3, 7, 5}},
                                           {kUInt8, {3, 4, 2}}, {kInt16, {0, 3}}, {kUInt64, {3, 3}},
                                           {kUInt4, {5}}};
  uint64_t seed = 0;
  for (const auto& [algorithm, length] : {std::pair{"THREE_FRY", 2}, {"DEFAULT", 2}, {"PHILOX", 3}}) {
    for (const TensorType& output : outputs) {
      FunctionText text;
      Array state({kUInt64, {length}});
      std::memcpy(state.data(), kState.data(), state.type().byte_size());
      const Values results =
          text.op_with_results("rng_bit_generator", {text.argument(state.type())}, {state.type(), output},
                               fmt::format("rng_algorithm = #stablehlo<rng_algorithm {}>", algorithm));
      EXPECT_TRUE(agrees_with_reference(text.as_function("main", results), trial_for_seed(seed++), {state}));
    }
  }
}

TEST(Legalize, HandsComplexValuesToRoutinesAsTheyAre) {
  constexpr std::string_view kProgram = R"(
    func.func private @transform(%x: tensor<8xcomplex<f32>>) -> tensor<8xcomplex<f32>> {
      %0 = stablehlo.fft %x, type = FFT, length = [8] : (tensor<8xcomplex<f32>>) -> tensor<8xcomplex<f32>>
      return %0 : tensor<8xcomplex<f32>>
    }
    func.func @main(%x: tensor<8xcomplex<f32>>) -> tensor<8xcomplex<f32>> {
      %0 = call @transform(%x) : (tensor<8xcomplex<f32>>) -> tensor<8xcomplex<f32>>
      %1 = call @transform(%0) : (tensor<8xcomplex<f32>>) -> tensor<8xcomplex<f32>>
      return %1 : tensor<8xcomplex<f32>>
    })";
  EXPECT_EQ(count_ops(kProgram, "fft"), 2);
  EXPECT_EQ(count_ops(kProgram, "select"), 0);
  EXPECT_TRUE(agrees_with_reference(kProgram, trial_for_seed(0)));
}

}  // namespace
}  // namespace steppe::test
