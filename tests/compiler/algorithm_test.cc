// Winograd's algorithm and Fourier transforms: their error against float64, and when they are taken.
#include <gmock/gmock.h>

#include <cmath>

#include "compiler/convolution_text.h"
#include "compiler/work.h"
#include "reference/interpreter.h"
#include "support/arrays.h"
#include "support/dice.h"

namespace steppe::test {
namespace {

using testing::HasSubstr;
using testing::Not;

// The largest error of any element, over the root mean square of the exact results.
double error_of(const CompiledProgram& program, const ConvolutionText& convolution, const std::string& type,
                GuardSide guard = GuardSide::kEnd) {
  const std::vector<Array> arguments = random_arguments_for(stablehlo::read_module(convolution.program(type)), 1);
  std::vector<Array> wide;
  for (const Array& argument : arguments) {
    Array& copy = wide.emplace_back(TensorType{ElementType::kFloat64, argument.type().shape});
    for (int64_t i = 0; i < copy.type().element_count(); ++i) set_float(copy, i, float_at(argument, i));
  }
  const Array exact = reference::interpret(stablehlo::read_module(convolution.program("f64")), views_of(wide))[0];
  const Array result = run_guarded(program.executable, arguments, guard)[0];
  double squares = 0;
  double worst = 0;
  const int64_t count = exact.type().element_count();
  for (int64_t i = 0; i < count; ++i) {
    squares += std::pow(float_at(exact, i), 2);
    const double error = std::abs(float_at(result, i) - float_at(exact, i));
    if (std::isnan(error)) return error;
    worst = std::max(worst, error);
  }
  return worst / std::sqrt(squares / static_cast<double>(count));
}

ConvolutionText draw(Dice& dice, bool has_long_taps) {
  ConvolutionText convolution;
  const int64_t rank = dice.pick({1, 2, 2, 3});
  convolution.batch = dice.between(1, 3);
  convolution.channels = dice.pick({1, 3, 8, 17});
  convolution.features = dice.pick({2, 5, 16, 20});
  convolution.groups = dice.pick({1, 1, 1, 2});
  convolution.padding = dice.between(0, 2);
  convolution.dilation = has_long_taps ? 1 : dice.pick({1, 1, 1, 2});
  // A transposed convolution whose phases all have the same taps.
  convolution.input_dilation = convolution.dilation == 1 && rank < 3 && dice.percent(15) ? 2 : 1;
  for (int64_t i = 0; i < rank; ++i) {
    const bool is_long = has_long_taps && (rank < 3 || i == 2);
    const int64_t taps = is_long ? dice.between(5, rank == 1 ? 70 : 7) : dice.pick({2, 3, 3, rank < 3 ? 5 : 3});
    convolution.taps.push_back(taps * convolution.input_dilation);
    convolution.size.push_back((taps * convolution.dilation) + dice.between(6, rank == 1 ? 200 : rank == 2 ? 14 : 7));
  }
  if (rank == 1) convolution.size[0] += 500 / convolution.channels;
  if (rank == 2) convolution.channels += 2;
  if (rank == 3) convolution.features = std::min<int64_t>(convolution.features, 5);
  convolution.batch += convolution.features == 2 ? 3 : 0;
  convolution.is_reversed = dice.percent(30);
  convolution.has_channels_last = dice.percent(50);
  convolution.is_fused = dice.percent(40);
  return convolution;
}

class Algorithm : public testing::TestWithParam<uint64_t> {};

TEST_P(Algorithm, StaysNearFloat64) {
  Dice dice(GetParam());
  const ConvolutionText convolution = draw(dice, GetParam() % 2 == 1);
  const bool is_double = dice.percent(25);
  const std::string type = is_double ? "f64" : "f32";
  Trial trial = trial_for_seed(dice.bits() % 1000);
  trial.settings.may_transform = true;
  trial.settings.forced_algorithm = dice.bits();
  // So that even these small tensors are cut into slices.
  trial.settings.target.l2_bytes = 64 << 10;
  const CompiledProgram program =
      compiler::compile_module(stablehlo::read_module(convolution.program(type)), trial.settings);
  const std::string context = describe(trial) + "\n" + convolution.program(type) + "\n" + describe(program);
  EXPECT_THAT(context, HasSubstr("  algorithm "));
  EXPECT_LT(error_of(program, convolution, type, trial.guard), is_double ? 5e-14 : 3e-5) << context;
}

INSTANTIATE_TEST_SUITE_P(Seeds, Algorithm, test_seeds(48));

CompiledProgram fastest(const ConvolutionText& convolution, const kernel::CpuTarget& target,
                        const std::string& type = "f32") {
  return compiler::compile_module(stablehlo::read_module(convolution.program(type)),
                                  {.target = target, .may_transform = true});
}

const ConvolutionText kWideLayer{8, 64, 64, {32, 32}, {3, 3}, 1};
const ConvolutionText kLongFilter{1, 8, 8, {16000}, {1024}};

TEST_P(Work, TakesWinogradForAWideLayerAndFourierForALongFilter) {
  const CompiledProgram layer = fastest(kWideLayer, GetParam());
  const CompiledProgram filter = fastest(kLongFilter, GetParam());
  EXPECT_THAT(describe(layer), HasSubstr("algorithm   Winograd F("));
  EXPECT_THAT(describe(layer), HasSubstr("not taken   summing the terms as they stand: predicted to cost"));
  EXPECT_LT(layer.statistics.operations, 0.55 * 2 * 8 * 64 * 64 * 32 * 32 * 9);
  EXPECT_THAT(describe(filter), HasSubstr("algorithm   FFT of "));
  expect_little_temporary_memory(layer);
  expect_little_temporary_memory(filter);
}

TEST_P(Work, SumsTermsAsTheyStandByDefaultWhereAskedOrWhereThatIsCheaper) {
  for (ConvolutionText convolution : {kWideLayer, kLongFilter}) {
    EXPECT_EQ(count(convolution.program()).kernels, 1);
    EXPECT_EQ(fastest(convolution, GetParam(), "i32").statistics.kernels, 1);
    convolution.precision = "HIGHEST";
    EXPECT_EQ(fastest(convolution, GetParam()).statistics.kernels, 1);
    EXPECT_THAT(describe(compile(convolution.program())), Not(HasSubstr("fastest")));
  }
  const ConvolutionText thin{8, 1, 2, {64, 64}, {3, 3}};
  EXPECT_THAT(describe(fastest(thin, GetParam())), Not(HasSubstr("  algorithm ")));
  EXPECT_THAT(describe(fastest(thin, GetParam())), HasSubstr("not taken   Winograd F("));
  EXPECT_THAT(describe(compile(thin.program())), Not(HasSubstr("fastest")));
  EXPECT_THAT(describe(fastest({8, 64, 64, {33, 33}, {3, 3}, 0, 1, 2}, GetParam())),
              HasSubstr("Winograd and FFT: they need a stride of 1"));
}

TEST(Algorithms, AccumulateNarrowFloatsInFloat32) {
  const ConvolutionText convolution{1, 16, 16, {12, 12}, {3, 3}, 1};
  for (const auto& [type, half_unit] : {std::pair("bf16", 0x1p-8), {"f16", 0x1p-11}}) {
    const CompiledProgram program =
        compiler::compile_module(stablehlo::read_module(convolution.program(type)),
                                 {.target = test_targets(1).back(), .may_transform = true, .forced_algorithm = 0});
    EXPECT_THAT(describe(program), HasSubstr("Winograd F(4x4, 3x3): multiplies"));
    // Only the result's own rounding, at up to five standard deviations.
    EXPECT_LT(error_of(program, convolution, type), 5 * half_unit);
  }
}

}  // namespace
}  // namespace steppe::test
