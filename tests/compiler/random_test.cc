// To repeat one seed: STEPPE_TEST_FIRST_SEED=17 STEPPE_TEST_SEEDS=1 compiler_test --gtest_filter='*Random*'
#include <gtest/gtest.h>

#include <array>
#include <limits>
#include <string>

#include "compiler/harness.h"
#include "stablehlo/read.h"
#include "support/arrays.h"
#include "support/dice.h"
#include "support/network_text.h"
#include "support/random_contractions.h"
#include "support/random_program.h"

namespace steppe::test {
namespace {

// Twice through the 72 kinds of trial.
auto seeds() { return test_seeds(144); }

class Random : public testing::TestWithParam<uint64_t> {};

TEST_P(Random, Program) { EXPECT_TRUE(agrees_with_reference(random_program(GetParam()), trial_for_seed(GetParam()))); }

TEST_P(Random, Convolution) {
  EXPECT_TRUE(agrees_with_reference(random_convolution(GetParam()), trial_for_seed(GetParam())));
}

TEST_P(Random, Dot) { EXPECT_TRUE(agrees_with_reference(random_dot(GetParam()), trial_for_seed(GetParam()))); }

TEST_P(Random, Indexed) {
  EXPECT_TRUE(agrees_with_reference(random_indexed_program(GetParam()), trial_for_seed(GetParam())));
}

TEST_P(Random, IndexedForXla) {
  const std::string source =
      "module attributes {mhlo.num_replicas = 1 : i32} {\n" + random_indexed_program(GetParam()) + "}";
  EXPECT_TRUE(agrees_with_reference(source, trial_for_seed(GetParam())));
}

TEST_P(Random, Windowed) {
  EXPECT_TRUE(agrees_with_reference(random_windowed_program(GetParam()), trial_for_seed(GetParam())));
}

TEST_P(Random, Sorting) {
  EXPECT_TRUE(agrees_with_reference(random_sorting_program(GetParam()), trial_for_seed(GetParam())));
}

TEST_P(Random, ControlFlow) {
  EXPECT_TRUE(agrees_with_reference(random_control_program(GetParam()), trial_for_seed(GetParam())));
}

TEST_P(Random, FactoredSum) {
  EXPECT_TRUE(agrees_with_reference(random_factored_sum(GetParam()), trial_for_seed(GetParam())));
}

TEST_P(Random, Chain) {
  Trial trial = trial_for_seed(GetParam());
  trial.data = Data::kWhole;
  EXPECT_TRUE(agrees_with_reference(random_chain(GetParam()), trial));
}

// Tiny caches bring out what large tensors get: slices of rows, prefetching and streaming stores.
TEST_P(Random, ProgramsInTinyCaches) {
  Trial trial = trial_for_seed(GetParam());
  trial.settings.target.l2_bytes = GetParam() % 2 == 0 ? 512 : 4096;
  trial.settings.target.l3_bytes = 2 * trial.settings.target.l2_bytes;
  const std::array generators{random_program, random_indexed_program, random_control_program};
  EXPECT_TRUE(agrees_with_reference(generators.at(GetParam() / 5 % generators.size())(GetParam() + 100000), trial));
}

class ManyThreads : public testing::TestWithParam<uint64_t> {};

TEST_P(ManyThreads, GiveTheReferencesResults) {
  Trial trial = trial_for_seed(GetParam());
  trial.settings.target.threads = std::array{5, 16, 64}.at(GetParam() / 4 % 3);
  trial.settings.target.l2_bytes = 4096;
  // Then even small products are worth all the threads.
  trial.settings.target.multiply_adds_per_cycle = 0.001;
  const std::array generators{random_convolution, random_dot, random_indexed_program, random_program};
  EXPECT_TRUE(agrees_with_reference(generators.at(GetParam() % generators.size())(GetParam() + 200000), trial));
}

INSTANTIATE_TEST_SUITE_P(Seeds, ManyThreads, test_seeds(72));

TEST_P(Random, Network) {
  const RandomNetwork network = random_network(GetParam());
  Trial trial = trial_for_seed(GetParam());
  Dice dice(~GetParam());
  if (dice.percent(60)) trial.settings.target.l2_bytes = dice.pick({2048, 8192});
  const int frozen_share = dice.pick({0, 70, 100});
  for (int parameter : network.parameters) {
    if (dice.percent(frozen_share)) trial.settings.frozen_arguments.push_back(parameter);
  }
  EXPECT_TRUE(agrees_with_reference(network.text, trial));
}

// Code that multiplies by zero in place of skipping a tap would spread these to outputs that never read them.
TEST_P(Random, ConvolutionOfNonFiniteInput) {
  using Limits = std::numeric_limits<double>;
  const std::string source = random_float_convolution(GetParam());
  std::vector<Array> arguments = random_arguments_for(stablehlo::read_module(source), GetParam());
  Dice dice(GetParam());
  const int64_t last = arguments[0].type().element_count() - 1;
  for (int64_t planted = dice.between(1, 4); planted > 0 && last >= 0; --planted) {
    const int64_t position = dice.percent(25) ? dice.pick({int64_t{0}, last}) : dice.between(0, last);
    set_float(arguments[0], position, dice.pick({Limits::quiet_NaN(), Limits::infinity(), -Limits::infinity()}));
  }
  EXPECT_TRUE(agrees_with_reference(source, trial_for_seed(GetParam()), arguments));
}

INSTANTIATE_TEST_SUITE_P(Seeds, Random, seeds(), testing::PrintToStringParamName());

}  // namespace
}  // namespace steppe::test
