// Each output answers for its own terms, whatever the rewrites make of its sum.
#include <gmock/gmock.h>

#include <cmath>
#include <limits>

#include "compiler/convolution_text.h"
#include "compiler/work.h"
#include "support/arrays.h"
#include "support/network_text.h"

namespace steppe::test {
namespace {

using testing::Each;
using testing::HasSubstr;
using testing::Not;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInfinity = std::numeric_limits<double>::infinity();

std::vector<Array> filled(const CompiledProgram& program, const std::vector<double>& values) {
  std::vector<Array> arguments;
  for (const TensorType& type : program.executable.list().arguments) {
    const double value = values.at(arguments.size());
    Array& array = arguments.emplace_back(type);
    for (int64_t i = 0; i < type.element_count(); ++i) set_float(array, i, value);
  }
  return arguments;
}

std::vector<double> first_result(const CompiledProgram& program, const std::vector<Array>& arguments) {
  const Array result = run_guarded(program.executable, arguments, GuardSide::kEnd)[0];
  std::vector<double> values(result.type().element_count());
  for (size_t i = 0; i < values.size(); ++i) values[i] = float_at(result, static_cast<int64_t>(i));
  return values;
}

TEST_P(Work, ANanReachesOnlyItsWindowAndWholeNumbersStayWhole) {
  const CompiledProgram layer = compile(ConvolutionText{8, 64, 64, {32, 32}, {3, 3}}.program());
  const CompiledProgram blur = compile(ConvolutionText{1, 1, 1, {512, 512}, {31, 31}}.program());
  for (const auto& [program, place, reached, sum] :
       {std::tuple(&layer, (9 * 32) + 9, 64 * 9, 64 * 9 * 21), {&blur, (99 * 512) + 99, 31 * 31, 31 * 31 * 21}}) {
    std::vector<Array> arguments = filled(*program, {3, 7, 0});
    set_float(arguments[0], place, kNan);
    std::vector<double> values = first_result(*program, arguments);
    EXPECT_EQ(std::erase_if(values, [](double value) { return std::isnan(value); }), reached);
    EXPECT_THAT(values, Each(sum));
    EXPECT_THAT(describe(*program), Not(HasSubstr("  algorithm ")));
    EXPECT_THAT(describe(*program), testing::ContainsRegex("not taken .* times as fast, but it runs only with "
                                                           "algorithms=\"fastest\": a NaN"));
  }
}

// The kernel is the same for all taps, so those can be summed apart from the channels.
const std::string kStridedSum = R"(
func.func @main(%x: tensor<1x16x800xf32>, %g: tensor<32x16xf32>) -> tensor<1x32x10xf32> {
  %w = stablehlo.broadcast_in_dim %g, dims = [0, 1] : (tensor<32x16xf32>) -> tensor<32x16x80xf32>
  %y = stablehlo.convolution(%x, %w) dim_numbers = [b, f, 0]x[o, i, 0]->[b, f, 0], window = {stride = [80]}
    {batch_group_count = 1 : i64, feature_group_count = 1 : i64}
    : (tensor<1x16x800xf32>, tensor<32x16x80xf32>) -> tensor<1x32x10xf32>
  return %y : tensor<1x32x10xf32>
})";

TEST_P(Work, AFactoredSumOverflowsOnlyWhereItsTermsDo) {
  const CompiledProgram program = compile(kStridedSum);
  EXPECT_GT(program.statistics.kernels, 1);
  EXPECT_THAT(first_result(program, filled(program, {3, 2})), Each(6 * 16 * 80));
  EXPECT_THAT(first_result(program, filled(program, {-0x1p127, 0x1p-20})), Each(-0x1p107 * 16 * 80));
  EXPECT_THAT(first_result(program, filled(program, {-0x1p127, 0})), Each(0));
}

TEST_P(Work, AnInfiniteFactorMeetsEachTerm) {
  const CompiledProgram program = compile(kStridedSum);
  std::vector<Array> arguments = filled(program, {1, 1});
  set_float(arguments[0], 0, -1);
  set_float(arguments[1], 0, kInfinity);
  const std::vector<double> values = first_result(program, arguments);
  EXPECT_TRUE(std::isnan(values[0]));
  EXPECT_EQ(values[1], kInfinity);
  EXPECT_EQ(values[10], (16 * 80) - 2);
}

TEST_P(Work, ASplatScalesEachTermBeforeTheSum) {
  const CompiledProgram program =
      compile(with(kStridedSum, {{"tensor<32x16xf32>", "tensor<f32>"}, {"dims = [0, 1]", "dims = []"}}));
  EXPECT_LT(program.statistics.operations, 3 * 16 * 800);
  EXPECT_THAT(first_result(program, filled(program, {-0x1p127, 0x1p-20})), Each(-0x1p107 * 16 * 80));
}

TEST_P(Work, OneOutputAmongSeveralPhasesIsStored) {
  EXPECT_TRUE(is_right(with(R"(
func.func @main(%x: tensor<17x2x57x1xf32>, %w: tensor<2x1x3x2xf32>, %z: $T) -> $T {
  %y = stablehlo.convolution(%x, %w) dim_numbers = [b, f, 0, 1]x[o, i, 0, 1]->[b, 0, 1, f],
    window = {pad = [[0, 0], [1, 1]], lhs_dilate = [2, 4], rhs_dilate = [2, 2]}
    {batch_group_count = 1 : i64, feature_group_count = 2 : i64} : (tensor<17x2x57x1xf32>, tensor<2x1x3x2xf32>) -> $T
  %sum = stablehlo.add %y, %z : $T
  return %sum : $T
})",
                            {{"$T", "tensor<17x109x1x2xf32>"}})));
}

TEST_P(Work, AnIndexMayComeFromASum) {
  EXPECT_TRUE(is_right(R"(
func.func @main(%x: tensor<4x128xf32>, %mask: tensor<4x128xi32>) -> tensor<4xf32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %n = stablehlo.reduce(%mask init: %zero) applies stablehlo.add across dimensions = [1]
    : (tensor<4x128xi32>, tensor<i32>) -> tensor<4xi32>
  %y = "stablehlo.gather"(%x, %n) <{dimension_numbers = #stablehlo.gather<collapsed_slice_dims = [1],
    operand_batching_dims = [0], start_indices_batching_dims = [0], start_index_map = [1], index_vector_dim = 1>,
    slice_sizes = array<i64: 1, 1>}> : (tensor<4x128xf32>, tensor<4xi32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
})"));
}

TEST_P(Work, FrozenWeightsGiveTheSameValues) {
  NetworkText net("f32");
  const NetworkText::Value sums = net.convolve(net.input({2, 64, 6, 6}), 128);
  const std::string source = net.finish({net.apply_by_channel("multiply", net.apply_by_channel("subtract", sums))});
  const CompiledProgram program = compiler::compile_module(
      stablehlo::read_module(source), {.target = GetParam(), .frozen_arguments = net.parameters()});
  EXPECT_GT(program.executable.list().kept_bytes, 0);
  // A scale in the weights would round in every term, overflow, or meet a zero.
  EXPECT_THAT(first_result(program, filled(program, {3, 7, 64 * 21, 0.1})), Each(0));
  EXPECT_THAT(first_result(program, filled(program, {0x1p-100, 0x1p100, 0, 0x1p100})), Each(0x1p106));
  EXPECT_THAT(first_result(program, filled(program, {0, 1, -1, kInfinity})), Each(kInfinity));
}

std::string scatter_of_ones(const std::string& type, const std::string& op, int rows) {
  return with(
      R"(
func.func @main(%x: $X, %u: $U) -> $X {
  %at = stablehlo.constant dense<1> : tensor<3000x1xi32>
  %y = "stablehlo.scatter"(%x, %at, %u) <{scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1],
      inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}> ({
    ^bb0(%a: tensor<$E>, %b: tensor<$E>):
      %c = stablehlo.$OP %a, %b : tensor<$E>
      stablehlo.return %c : tensor<$E>
  }) : ($X, tensor<3000x1xi32>, $U) -> $X
  return %y : $X
})",
      {{"$X", "tensor<" + std::to_string(rows) + "x2x$E>"}, {"$U", "tensor<3000x2x$E>"}, {"$E", type}, {"$OP", op}});
}

TEST_P(Work, ScattersOfNarrowFloatsAccumulateInFloat32) {
  for (const int rows : {3, 40'000}) {
    for (const auto& [type, op, sum] : {std::tuple("bf16", "add", 3008),
                                        {"f16", "add", 3008},
                                        {"bf16", "subtract", -2992},
                                        {"f8E5M2", "add", 3072}}) {
      const std::string source = scatter_of_ones(type, op, rows);
      const CompiledProgram program = compile(source);
      const std::vector<Array> arguments = filled(program, {8, 1});
      const std::vector<double> values = first_result(program, arguments);
      EXPECT_THAT(std::span(values).first(6), testing::ElementsAre(8, 8, sum, sum, 8, 8)) << source;
      EXPECT_TRUE(agrees_with_reference(source, {.settings = {.target = GetParam()}}, arguments));
    }
  }
}

TEST_P(Work, FewNarrowUpdatesConvertOnlyTheirOwnElements) {
  EXPECT_EQ(count(scatter_of_ones("bf16", "add", 40'000)).operations,
            count(scatter_of_ones("bf16", "add", 4'000'000)).operations);
}

TEST(DotAlgorithm, SaysHowFactorsAreRoundedAndSummed) {
  const auto sum = [](std::string_view factors, std::string_view sums, std::array<float, 3> terms) {
    const std::string source = fmt::format(R"(func.func @main(%x: tensor<3xf32>, %y: tensor<3xf32>) -> tensor<f32> {{
  %z = stablehlo.dot_general %x, %y, contracting_dims = [0] x [0], algorithm = <lhs_precision_type = {0},
      rhs_precision_type = {0}, accumulation_type = {1}, lhs_component_count = 1, rhs_component_count = 1,
      num_primitive_operations = 1, allow_imprecise_accumulation = false> : (tensor<3xf32>, tensor<3xf32>) -> tensor<f32>
  return %z : tensor<f32>
}})",
                                           factors, sums);
    const std::array<float, 3> ones{1, 1, 1};
    const TensorType type{ElementType::kFloat32, {3}};
    const std::vector<ArrayView> views{{terms.data(), type}, {ones.data(), type}};
    return *static_cast<float*>(compiler::compile_module(stablehlo::read_module(source), {.target = test_targets(1)[0]})
                                    .executable.call(views)[0]
                                    .data());
  };
  EXPECT_EQ(sum("bf16", "f32", {257, 1, 0}), 257);
  EXPECT_EQ(sum("f32", "f32", {257, 1, 0}), 258);
  EXPECT_EQ(sum("f64", "f64", {0x1p-24F, 1, 0x1p-24F}), 1 + 0x1p-23F);
}

}  // namespace
}  // namespace steppe::test
