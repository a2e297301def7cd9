// To repeat one seed: STEPPE_DEVICE=opencl STEPPE_TEST_FIRST_SEED=17 STEPPE_TEST_SEEDS=1 device_test
#include <gtest/gtest.h>

#include <limits>

#include "compiler/dynamic_program.h"
#include "device/on_device.h"
#include "stablehlo/read.h"
#include "support/arrays.h"
#include "support/attention_text.h"
#include "support/dynamic_program.h"
#include "support/network_text.h"
#include "support/random_contractions.h"
#include "support/random_program.h"

namespace steppe::test {
namespace {

class Random : public testing::TestWithParam<uint64_t> {
 protected:
  static testing::AssertionResult agrees(std::string (*generate)(uint64_t)) {
    return agrees_on_device(generate(GetParam()), device_trial(GetParam()));
  }
};

TEST_P(Random, Program) { EXPECT_TRUE(agrees(random_program)); }
TEST_P(Random, Convolution) { EXPECT_TRUE(agrees(random_convolution)); }
TEST_P(Random, Dot) { EXPECT_TRUE(agrees(random_dot)); }
TEST_P(Random, Indexed) { EXPECT_TRUE(agrees(random_indexed_program)); }
TEST_P(Random, Windowed) { EXPECT_TRUE(agrees(random_windowed_program)); }
TEST_P(Random, Sorting) { EXPECT_TRUE(agrees(random_sorting_program)); }
TEST_P(Random, ControlFlow) { EXPECT_TRUE(agrees(random_control_program)); }
TEST_P(Random, FactoredSum) { EXPECT_TRUE(agrees(random_factored_sum)); }

TEST_P(Random, Chain) {
  Trial trial = device_trial(GetParam());
  trial.data = Data::kWhole;
  EXPECT_TRUE(agrees_on_device(random_chain(GetParam()), trial));
}

TEST_P(Random, Sweeps) {
  Trial trial = device_trial(GetParam());
  trial.settings.forced_tile_side = Dice(GetParam() + 1).pick({7, 16, 32});
  EXPECT_TRUE(agrees_on_device(text_of(random_attention(GetParam())), trial));
}

TEST_P(Random, Attention) {
  EXPECT_TRUE(agrees_on_device(text_of(random_attention(GetParam() + 1000)), device_trial(GetParam())));
}

TEST_P(Random, Network) { EXPECT_TRUE(agrees_on_device(random_network(GetParam()).text, device_trial(GetParam()))); }

TEST_P(Random, VaryingSizes) {
  const Trial trial = device_trial(GetParam());
  const DynamicText text = random_dynamic_program(GetParam());
  compiler::DynamicProgram program(stablehlo::read_maybe_dynamic(text.source), trial.settings, "random");
  Dice dice(GetParam());
  for (int call = 0; call < 4; ++call) {
    const int64_t batch = call == 1   ? DynamicText::kLargestBatch
                          : call == 2 ? 2
                                      : dice.between(2, DynamicText::kLargestBatch);
    const int64_t length = call == 1   ? DynamicText::kLargestLength
                           : call == 2 ? 2
                                       : dice.between(2, DynamicText::kLargestLength);
    ASSERT_TRUE(agrees_with_reference(text.source, trial, program, text.arguments_at(batch, length)));
  }
}

// Code that multiplies by zero in place of skipping a tap would spread these to outputs that never read them.
TEST_P(Random, ConvolutionOfNonFiniteInput) {
  using Limits = std::numeric_limits<double>;
  const std::string source = random_float_convolution(GetParam());
  std::vector<Array> arguments = random_arguments_for(stablehlo::read_module(source), GetParam());
  Dice dice(GetParam());
  const int64_t last = arguments[0].type().element_count() - 1;
  for (int planted = 0; planted < 3 && last >= 0; ++planted)
    set_float(arguments[0], dice.between(0, last), dice.pick({Limits::quiet_NaN(), Limits::infinity()}));
  EXPECT_TRUE(agrees_on_device(source, device_trial(GetParam()), arguments));
}

INSTANTIATE_TEST_SUITE_P(Seeds, Random, test_seeds(64), testing::PrintToStringParamName());

}  // namespace
}  // namespace steppe::test
