// Products and convolutions of 8- and 16-bit integers, on each kind of dot instruction. Their results are exact.
#include <gmock/gmock.h>

#include <random>

#include "compiler/work.h"
#include "kernel/host.h"
#include "support/dice.h"

namespace steppe::test {
namespace {

using kernel::Dot;
using testing::HasSubstr;

// The right operand is cut from a larger tensor where `skip` is not 0, so that its words are not aligned.
std::string product(int64_t rows, int64_t terms, int64_t columns, const std::string& left, const std::string& right,
                    bool is_left_transposed = false, bool is_right_transposed = false, int64_t skip = 0) {
  const int64_t high = is_right_transposed ? columns : terms;
  const int64_t wide = is_right_transposed ? terms : columns;
  return fmt::format(R"(func.func @main(%a: tensor<{0}x{1}x{2}>, %whole: tensor<{3}x{5}x{6}>) -> {7} {{
  %b = stablehlo.slice %whole [0:{3}, {8}:{5}] : (tensor<{3}x{5}x{6}>) -> tensor<{3}x{4}x{6}>
  %l = stablehlo.convert %a : (tensor<{0}x{1}x{2}>) -> tensor<{0}x{1}xi32>
  %r = stablehlo.convert %b : (tensor<{3}x{4}x{6}>) -> tensor<{3}x{4}xi32>
  %y = stablehlo.dot_general %l, %r, contracting_dims = [{9}] x [{10}] : (tensor<{0}x{1}xi32>, tensor<{3}x{4}xi32>) -> {7}
  return %y : {7}
}})",
                     is_left_transposed ? terms : rows, is_left_transposed ? rows : terms, left, high, wide,
                     wide + skip, right, fmt::format("tensor<{}x{}xi32>", rows, columns), skip,
                     is_left_transposed ? 0 : 1, is_right_transposed ? 1 : 0);
}

std::string draw_convolution(Dice& dice, const std::string& left, const std::string& right) {
  const int64_t groups = dice.pick({1, 1, 2});
  const int64_t channels = dice.pick({3, 8, 32, 35});
  const int64_t features = groups * dice.pick({5, 16, 33});
  const int64_t size = dice.between(6, 11);
  const int64_t taps = dice.pick({1, 3, 4});
  const int64_t padding = dice.between(0, 2);
  const int64_t dilation = dice.pick({1, 1, 2});
  const int64_t stride = dice.pick({1, 1, 2});
  const int64_t outputs = ((((size - 1) * dilation) + 1 + (2 * padding) - taps) / stride) + 1;
  const bool is_last = dice.percent(50);
  const auto image = [&](int64_t side, int64_t depth) {
    return is_last ? fmt::format("2x{0}x{0}x{1}", side, depth) : fmt::format("2x{1}x{0}x{0}", side, depth);
  };
  return fmt::format(R"(func.func @main(%x: tensor<{0}x{1}>, %w: tensor<{2}x{3}>) -> tensor<{4}xi32> {{
  %l = stablehlo.convert %x : (tensor<{0}x{1}>) -> tensor<{0}xi32>
  %r = stablehlo.convert %w : (tensor<{2}x{3}>) -> tensor<{2}xi32>
  %y = stablehlo.convolution(%l, %r) dim_numbers = {5}x{6}->{5},
      window = {{stride = [{7}, {7}], pad = [[{8}, {8}], [{8}, {8}]], lhs_dilate = [{9}, {9}]}}
      {{batch_group_count = 1 : i64, feature_group_count = {10} : i64}} : (tensor<{0}xi32>, tensor<{2}xi32>) -> tensor<{4}xi32>
  return %y : tensor<{4}xi32>
}})",
                     image(size, channels * groups), left,
                     is_last ? fmt::format("{0}x{1}x{1}x{2}", features, taps, channels)
                             : fmt::format("{0}x{2}x{1}x{1}", features, taps, channels),
                     right, image(outputs, features), is_last ? "[b, 0, 1, f]" : "[b, f, 0, 1]",
                     is_last ? "[o, 0, 1, i]" : "[o, i, 0, 1]", stride, padding, dilation, groups);
}

// Any bits, or only the extremes, at which an instruction that saturates would go wrong.
std::vector<Array> arguments_for(const std::string& source, uint64_t seed, bool are_extreme) {
  std::mt19937_64 random(seed);
  std::vector<Array> arguments;
  const stablehlo::Module module = stablehlo::read_module(source);
  const stablehlo::Function& main = module.functions[0];
  for (const auto id : main.body.arguments) {
    Array& array = arguments.emplace_back(main.value_types[id]);
    constexpr std::array<uint8_t, 4> kExtremes{0x80, 0x7f, 0xff, 0x00};
    for (uint8_t& byte : std::span(static_cast<uint8_t*>(array.data()), array.type().byte_size()))
      byte = are_extreme ? kExtremes.at(random() % 4) : static_cast<uint8_t>(random());
  }
  return arguments;
}

class WholeProducts : public testing::TestWithParam<uint64_t> {};

TEST_P(WholeProducts, AgreeWithTheReference) {
  Dice dice(GetParam());
  Trial trial = trial_for_seed(GetParam());
  kernel::CpuTarget& target = trial.settings.target;
  if (dice.percent(20)) {
    target = kernel::host_target(kernel::Isa::kAvx512, target.threads);
    target.dots = kernel::kMatrixDots;
  }
  // Then the dot instructions win at sizes that the reference can check.
  if (dice.percent(70)) target.multiply_adds_per_cycle = 0.01;
  const auto type = [&] { return dice.percent(10) ? "i16" : dice.percent(65) ? "i8" : "ui8"; };
  const std::string left = type();
  const std::string right = type();
  const std::array<int64_t, 6> numbers{dice.pick({1, 5, 40, 67}), dice.pick({3, 64, 77, 132, 256}),
                                       dice.pick({1, 16, 50}),    dice.between(0, 1),
                                       dice.between(0, 1),        dice.pick({0, 0, 1, 4})};
  const std::string source = dice.percent(50) ? draw_convolution(dice, left, right)
                                              : product(numbers[0], numbers[1], numbers[2], left, right,
                                                        numbers[3] != 0, numbers[4] != 0, numbers[5]);
  EXPECT_TRUE(agrees_with_reference(source, trial, arguments_for(source, GetParam(), dice.percent(30))));
}

INSTANTIATE_TEST_SUITE_P(Seeds, WholeProducts, test_seeds(96));

TEST(DotInstructions, TakeBytesInTheFastestFormThatTheProcessorHas) {
  const auto plan = [](kernel::DotSet dots, const std::string& source) {
    const kernel::CpuTarget target{.vector_bytes = 64, .vector_registers = 32, .mask_registers = true, .dots = dots};
    return describe(compiler::compile_module(stablehlo::read_module(source), {.target = target}));
  };
  const std::string square = product(256, 512, 256, "i8", "i8");
  EXPECT_THAT(plan(bit_of(Dot::kVpmaddwd), square), HasSubstr("multiplies pairs of int16"));
  EXPECT_THAT(plan(kernel::kVectorDots, square), HasSubstr("multiplies fours of uint8 and int8"));
  EXPECT_THAT(plan(kernel::kVectorDots | kernel::kMatrixDots, square), HasSubstr("fours of int8 in matrix registers"));
  // The sums that correct an offset come from the vector, so the matrix is read once.
  EXPECT_THAT(plan(kernel::kVectorDots, product(1, 2048, 2048, "i8", "i8", false, true)),
              HasSubstr("multiplies fours"));
}

}  // namespace
}  // namespace steppe::test
