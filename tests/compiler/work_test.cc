// The work of convolutions, products and elementwise code.
#include "compiler/work.h"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "compiler/back_end.h"
#include "support/arrays.h"

namespace steppe::test {
namespace {

using testing::HasSubstr;

std::string per_sample_gradients(int64_t samples) {
  return with(R"(
func.func @main(%w: tensor<1x1x2x2xf64>, %x: tensor<$Sx8x4x4xf64>) -> (tensor<$Sx1x2x2xf64>, tensor<$Sxf64>) {
  %images = stablehlo.reshape %x : (tensor<$Sx8x4x4xf64>) -> tensor<$Ix1x4x4xf64>
  %0 = stablehlo.convolution(%images, %w) dim_numbers = [b, f, 0, 1]x[o, i, 0, 1]->[b, f, 0, 1], window = {}
    {batch_group_count = 1 : i64, feature_group_count = 1 : i64}
    : (tensor<$Ix1x4x4xf64>, tensor<1x1x2x2xf64>) -> tensor<$Ix1x3x3xf64>
  %y = stablehlo.reshape %0 : (tensor<$Ix1x3x3xf64>) -> tensor<$Sx8x3x3xf64>
  %cosh = chlo.cosh %y : tensor<$Sx8x3x3xf64> -> tensor<$Sx8x3x3xf64>
  %sinh = chlo.sinh %y : tensor<$Sx8x3x3xf64> -> tensor<$Sx8x3x3xf64>
  %dy = stablehlo.divide %sinh, %cosh : tensor<$Sx8x3x3xf64>
  %zero = stablehlo.constant dense<0.0> : tensor<f64>
  %db = stablehlo.reduce(%dy init: %zero) applies stablehlo.add across dimensions = [1, 2, 3]
    : (tensor<$Sx8x3x3xf64>, tensor<f64>) -> tensor<$Sxf64>
  %1 = stablehlo.transpose %dy, dims = [1, 0, 2, 3] : (tensor<$Sx8x3x3xf64>) -> tensor<8x$Sx3x3xf64>
  %dw = stablehlo.convolution(%images, %1) dim_numbers = [f, b, 0, 1]x[i, o, 0, 1]->[f, b, 0, 1], window = {}
    {batch_group_count = 1 : i64, feature_group_count = $S : i64}
    : (tensor<$Ix1x4x4xf64>, tensor<8x$Sx3x3xf64>) -> tensor<$Sx1x2x2xf64>
  return %dw, %db : tensor<$Sx1x2x2xf64>, tensor<$Sxf64>
})",
              {{"$S", std::to_string(samples)}, {"$I", std::to_string(8 * samples)}});
}

TEST_P(Work, DoesNotGrowWithTheNumberOfSamples) {
  const Statistics few = count(per_sample_gradients(3000));
  const Statistics many = count(per_sample_gradients(3000000));
  EXPECT_EQ(many.kernels, few.kernels);
  EXPECT_LE(many.instructions, 3 * few.instructions);
  EXPECT_TRUE(is_right(per_sample_gradients(300)));
  for (int64_t samples : {300, 30000}) expect_little_temporary_memory(per_sample_gradients(samples));
}

// A transposed convolution's weight gradient. `cotangent` defines %dy, and may use the argument %count.
std::string weight_gradient(std::string_view cotangent, int side) {
  return with(fmt::format(R"(
func.func @main(%x: tensor<16x$Nx$Nx$Nxbf16>, %count: tensor<f32>, %given: $DY) -> (tensor<16x1x3x3x3xbf16>, tensor<f32>) {{
  %one = stablehlo.constant dense<1.0> : tensor<f32>
  {}
  %a = stablehlo.broadcast_in_dim %x, dims = [2, 3, 4, 5] : (tensor<16x$Nx$Nx$Nxbf16>) -> tensor<1x1x16x$Nx$Nx$Nxbf16>
  %b = stablehlo.transpose %a, dims = [1, 0, 2, 3, 4, 5] : (tensor<1x1x16x$Nx$Nx$Nxbf16>) -> tensor<1x1x16x$Nx$Nx$Nxbf16>
  %c = stablehlo.reshape %b : (tensor<1x1x16x$Nx$Nx$Nxbf16>) -> tensor<1x16x$Nx$Nx$Nxbf16>
  %dw = stablehlo.convolution(%c, %dy) dim_numbers = [f, b, 0, 1, 2]x[i, o, 0, 1, 2]->[b, f, 0, 1, 2],
    window = {{pad = [[1, 2], [1, 2], [1, 2]], lhs_dilate = [2, 2, 2]}}
    {{batch_group_count = 1 : i64, feature_group_count = 1 : i64}}
    : (tensor<1x16x$Nx$Nx$Nxbf16>, $DY) -> tensor<16x1x3x3x3xbf16>
  %flipped = stablehlo.reverse %dw, dims = [2, 3, 4] : tensor<16x1x3x3x3xbf16>
  return %flipped, %one : tensor<16x1x3x3x3xbf16>, tensor<f32>
}})",
                          cotangent),
              {{"$DY", "tensor<1x1x$Mx$Mx$Mxbf16>"}, {"$M", std::to_string(2 * side)}, {"$N", std::to_string(side)}});
}

TEST_P(Work, ADilatedInputCostsOnlyItsRealProducts) {
  const std::string source = weight_gradient("%dy = stablehlo.reshape %given : ($DY) -> $DY", 64);
  EXPECT_EQ(count(source).operations, 2.0 * 16 * 27 * 64 * 64 * 64);
  expect_little_temporary_memory(source);
}

TEST_P(Work, ASplatLeavesItsConvolutionHoweverItWasMade) {
  const std::vector<std::string> splats{
      "%dy = stablehlo.constant dense<0.25> : $DY",
      R"(%n = stablehlo.constant dense<4096.0> : tensor<f32>
         %q = stablehlo.divide %one, %n : tensor<f32>
         %r = stablehlo.broadcast_in_dim %q, dims = [] : (tensor<f32>) -> tensor<1x$Mx$Mx$Mxf32>
         %s = stablehlo.convert %r : (tensor<1x$Mx$Mx$Mxf32>) -> tensor<1x$Mx$Mx$Mxbf16>
         %dy = stablehlo.broadcast_in_dim %s, dims = [1, 2, 3, 4] : (tensor<1x$Mx$Mx$Mxbf16>) -> $DY)",
      R"(%q = stablehlo.broadcast_in_dim %count, dims = [] : (tensor<f32>) -> tensor<1x1x$Mx$Mx$Mxf32>
         %r = stablehlo.tanh %q : tensor<1x1x$Mx$Mx$Mxf32>
         %s = stablehlo.multiply %r, %r : tensor<1x1x$Mx$Mx$Mxf32>
         %dy = stablehlo.convert %s : (tensor<1x1x$Mx$Mx$Mxf32>) -> $DY)",
  };
  for (const std::string& splat : splats) {
    // Each element is scaled, and enters three sums along the first axis. The rest is little.
    EXPECT_LT(count(weight_gradient(splat, 64)).operations, (1 + 3.5) * 16 * 64 * 64 * 64) << splat;
    expect_little_temporary_memory(weight_gradient(splat, 64));
    EXPECT_TRUE(is_right(weight_gradient(splat, 11)));
  }
}

TEST_P(Work, ALargeStrideIsOneKernel) {
  const std::string source = R"(
func.func @main(%x: tensor<1x8x8x128xf32>, %w: tensor<32x32x128x32xf32>) -> tensor<1x144x144x32xf32> {
  %y = stablehlo.convolution(%x, %w) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f],
    window = {pad = [[31, 31], [31, 31]], lhs_dilate = [16, 16]}
    {batch_group_count = 1 : i64, feature_group_count = 1 : i64}
    : (tensor<1x8x8x128xf32>, tensor<32x32x128x32xf32>) -> tensor<1x144x144x32xf32>
  return %y : tensor<1x144x144x32xf32>
})";
  const Statistics statistics = count(source);
  EXPECT_EQ(statistics.kernels, 1);
  EXPECT_LE(statistics.operations, 2.0 * 144 * 144 * 32 * 128 * 2 * 2);
  expect_little_temporary_memory(source);
}

std::string layers(int count) {
  std::string text =
      "func.func @main(%x0: $T, %w: $T, %bias: tensor<96xf32>) -> $T {\n"
      "%b = stablehlo.broadcast_in_dim %bias, dims = [1] : (tensor<96xf32>) -> $T\n";
  for (int i = 0; i < count; ++i) {
    text += fmt::format(
        "%p{0} = stablehlo.dot_general %x{0}, %w, contracting_dims = [1] x [0] : ($T, $T) -> $T\n"
        "%s{0} = stablehlo.add %p{0}, %b : $T\n"
        "%x{1} = stablehlo.tanh %s{0} : $T\n",
        i, i + 1);
  }
  return with(text + fmt::format("return %x{} : $T }}", count), {{"$T", "tensor<96x96xf32>"}});
}

TEST_P(Work, LayersTakeTheirBiasAndActivationAndShareCodeAndMemory) {
  const Statistics few = count(layers(3));
  const Statistics many = count(layers(30));
  EXPECT_EQ(many.kernels, 30);
  EXPECT_EQ(many.functions, few.functions);
  EXPECT_EQ(many.temporary_bytes, few.temporary_bytes);
  EXPECT_TRUE(is_right(layers(1)));
}

TEST_P(Work, CostlyArithmeticIsDoneWhereItVaries) {
  const std::string source = with(R"(
func.func @main(%x: $T, %scale: tensor<300xf32>) -> $T {
  %0 = stablehlo.broadcast_in_dim %scale, dims = [1] : (tensor<300xf32>) -> $T
  %1 = stablehlo.exponential %0 : $T
  %2 = stablehlo.sine %1 : $T
  %3 = stablehlo.multiply %x, %2 : $T
  return %3 : $T
})",
                                  {{"$T", "tensor<200x300xf32>"}});
  const CompiledProgram program = compile(source);
  EXPECT_EQ(program.statistics.kernels, 2);
  EXPECT_THAT(describe(program), HasSubstr("kernel 1: float32[300]"));
  EXPECT_TRUE(is_right(source));
}

TEST_P(Work, ALongChainIsAFewKernels) {
  std::string text = "func.func @main(%x0: $T) -> $T {\n";
  for (int i = 0; i < 3000; ++i) {
    text +=
        fmt::format("%x{} = stablehlo.{} %x{}, %x{} : $T\n", i + 1, i % 2 == 0 ? "add" : "xor", i, std::max(0, i - 1));
  }
  const std::string source = with(text + "return %x3000 : $T }", {{"$T", "tensor<37xi32>"}});
  EXPECT_LT(count(source).kernels, 30);
  EXPECT_TRUE(is_right(source));
}

TEST_P(Work, LanesTakeNarrowIndicesWhereTheRangeProvesThem) {
  const std::string source = R"(
func.func @main() -> tensor<i64> {
  %i = stablehlo.iota dim = 0 : tensor<$Nxi64>
  %zero = stablehlo.constant dense<0> : tensor<i64>
  %top = stablehlo.reduce(%i init: %zero) applies stablehlo.maximum across dimensions = [0]
    : (tensor<$Nxi64>, tensor<i64>) -> tensor<i64>
  return %top : tensor<i64>
})";
  EXPECT_THAT(describe(compile(with(source, {{"$N", "1000000"}}))), HasSubstr("32-bit in lanes"));
  EXPECT_THAT(describe(compile(with(source, {{"$N", "5000000000"}}))), HasSubstr("64-bit in lanes"));
}

TEST_P(Work, OnlyWholeNumbersThatANarrowFloatHoldsAreNotRounded) {
  const auto roundings = [](const std::string& left, const std::string& right, const std::string& narrow) {
    const std::string source = with(R"(
func.func @main(%a: tensor<4096x$A>, %b: tensor<4096x$B>) -> tensor<4096xf32> {
  %x = stablehlo.convert %a : (tensor<4096x$A>) -> tensor<4096xf32>
  %narrow = stablehlo.convert %b : (tensor<4096x$B>) -> tensor<4096x$N>
  %y = stablehlo.convert %narrow : (tensor<4096x$N>) -> tensor<4096xf32>
  %difference = stablehlo.subtract %x, %y : tensor<4096xf32>
  %rounded = stablehlo.convert %difference : (tensor<4096xf32>) -> tensor<4096x$N>
  %wide = stablehlo.convert %rounded : (tensor<4096x$N>) -> tensor<4096xf32>
  %lost = stablehlo.subtract %wide, %difference : tensor<4096xf32>
  return %lost : tensor<4096xf32>
})",
                                    {{"$A", left}, {"$B", right}, {"$N", narrow}});
    EXPECT_TRUE(is_right(source));
    const compiler::Settings settings{.target = GetParam()};
    const ir::Graph graph =
        compiler::optimized_graph(stablehlo::read_module(source), settings, *compiler::back_end_for(settings));
    const auto scalars = std::get<ir::Compute>(graph.nodes.at(0)).body.scalars();
    return std::ranges::count_if(scalars, [](const ir::Scalar& scalar) { return is_narrow_float(scalar.type); });
  };
  EXPECT_EQ(roundings("i8", "i8", "bf16"), 0);
  EXPECT_EQ(roundings("ui8", "i8", "f16"), 0);
  EXPECT_EQ(roundings("ui8", "i8", "bf16"), 1);
  EXPECT_EQ(roundings("i16", "i8", "f16"), 1);
  EXPECT_EQ(roundings("i8", "i16", "bf16"), 2);
  EXPECT_EQ(roundings("f32", "i8", "bf16"), 1);
}

TEST_P(Work, ALongSumIsSharedByTheThreadsAndAlwaysGivesTheSameBits) {
  const std::string source = R"(
func.func @main(%x: tensor<1000003xf32>) -> tensor<f32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %sum = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [0]
    : (tensor<1000003xf32>, tensor<f32>) -> tensor<f32>
  return %sum : tensor<f32>
})";
  EXPECT_EQ(std::get<Launch>(compile(source).executable.list().steps[0]).threads, 2);
  const std::vector<Array> arguments = random_arguments_for(stablehlo::read_module(source), 0);
  const double first = float_at(compile(source).executable.call(views_of(arguments))[0], 0);
  for (int i = 0; i < 5; ++i) EXPECT_EQ(float_at(compile(source).executable.call(views_of(arguments))[0], 0), first);
  EXPECT_TRUE(is_right(source));
}

INSTANTIATE_TEST_SUITE_P(Targets, Work, testing::ValuesIn(test_targets(2)), [](const auto& info) {
  return fmt::format("{}_{}_bytes", name_of(info.param.isa), info.param.vector_bytes);
});

}  // namespace
}  // namespace steppe::test
