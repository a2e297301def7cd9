// Products of bfloat16 in matrix registers. A host without them runs the same plans in vectors.
#include <gmock/gmock.h>

#include "compiler/convolution_text.h"
#include "compiler/work.h"
#include "kernel/host.h"
#include "support/dice.h"

namespace steppe::test {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr const char* kInMatrices = "in matrix registers";

std::string plan_of(const std::string& source, const compiler::Settings& settings) {
  return describe(compiler::compile_module(stablehlo::read_module(source), settings));
}

// Against vectors this narrow, matrices win at sizes that the reference can check.
kernel::CpuTarget with_matrices(kernel::Isa isa, int threads) {
  kernel::CpuTarget target = kernel::host_target(isa, threads);
  target.dots = kernel::kMatrixDots;
  target.multiply_adds_per_cycle = 0.01;
  return target;
}

std::string draw_convolution(Dice& dice) {
  ConvolutionText convolution{dice.between(1, 2), dice.pick({8, 15, 33, 70}), dice.pick({3, 16, 19, 37})};
  for (int64_t rank = dice.between(1, 2); rank > 0; --rank) {
    convolution.taps.push_back(dice.pick({1, 2, 3}));
    convolution.size.push_back(convolution.size.empty() ? dice.between(6, 40) : dice.between(5, 8));
  }
  // As in a weight gradient, whose words lie along a window.
  if (dice.percent(25)) {
    convolution.channels = dice.between(1, 3);
    convolution.taps[0] = dice.between(14, 45);
    convolution.size[0] += 2 * convolution.taps[0];
  }
  convolution.padding = dice.between(0, 2);
  convolution.dilation = dice.pick({1, 1, 2});
  convolution.stride = dice.pick({1, 1, 2});
  convolution.groups = dice.pick({1, 1, 2});
  convolution.is_reversed = dice.percent(30);
  convolution.has_channels_last = dice.percent(50);
  convolution.is_fused = dice.percent(30);
  return convolution.program("bf16");
}

std::string draw_product(Dice& dice) {
  const int64_t rows = dice.between(2, 70);
  const int64_t terms = dice.between(7, 140);
  const int64_t columns = dice.between(2, 70);
  const int64_t left = dice.between(1, 2);
  const int64_t right = dice.between(1, 2);
  const auto type = [&](int64_t summed, int64_t kept) {
    return fmt::format("tensor<2x{}x{}xbf16>", summed == 1 ? terms : kept, summed == 1 ? kept : terms);
  };
  return fmt::format(R"(func.func @main(%a: {0}, %b: {1}) -> {2} {{
  %y = stablehlo.dot_general %a, %b, batching_dims = [0] x [0], contracting_dims = [{3}] x [{4}] : ({0}, {1}) -> {2}
  return %y : {2}
}})",
                     type(left, rows), type(right, columns),
                     fmt::format("tensor<2x{}x{}x{}>", rows, columns, dice.percent(50) ? "f32" : "bf16"), left, right);
}

std::string draw(Dice& dice) { return dice.percent(60) ? draw_convolution(dice) : draw_product(dice); }

class Matrices : public testing::TestWithParam<uint64_t> {};

TEST_P(Matrices, AgreeWithTheReference) {
  Dice dice(GetParam());
  Trial trial = trial_for_seed(GetParam());
  trial.settings.target =
      with_matrices(dice.percent(85) ? kernel::Isa::kAvx512 : kernel::Isa::kAvx2, trial.settings.target.threads);
  EXPECT_TRUE(agrees_with_reference(draw(dice), trial));
}

INSTANTIATE_TEST_SUITE_P(Seeds, Matrices, test_seeds(36));

TEST(MatrixRegisters, TakeMostOfTheDrawnPrograms) {
  constexpr int kDrawn = 20;
  const compiler::Settings settings{.target = with_matrices(kernel::Isa::kAvx512, 2)};
  int taken = 0;
  for (int seed = 0; seed < kDrawn; ++seed) {
    Dice dice(seed);
    taken += plan_of(draw(dice), settings).find(kInMatrices) != std::string::npos ? 1 : 0;
  }
  EXPECT_GT(taken, kDrawn / 2);
}

TEST(MatrixRegisters, TakeDenseBfloat16Only) {
  const compiler::Settings settings{.target = {.vector_bytes = 64,
                                               .vector_registers = 32,
                                               .mask_registers = true,
                                               .dots = kernel::kMatrixDots,
                                               .l2_bytes = 2 << 20}};
  const ConvolutionText dense{8, 32, 48, {60, 60}, {3, 3}, 1};
  EXPECT_THAT(plan_of(dense.program("bf16"), settings), HasSubstr(kInMatrices));
  EXPECT_THAT(plan_of(dense.program("f32"), settings), Not(HasSubstr(kInMatrices)));
  ConvolutionText depthwise{8, 1, 1, {60, 60}, {3, 3}};
  depthwise.groups = 32;
  EXPECT_THAT(plan_of(depthwise.program("bf16"), settings), Not(HasSubstr(kInMatrices)));
}

}  // namespace
}  // namespace steppe::test
