// Product chains that run tile by tile: their results, their memory, and the tiles that they leave out.
#include <gmock/gmock.h>

#include <algorithm>
#include <limits>

#include "compiler/work.h"
#include "kernel/host.h"
#include "support/arrays.h"
#include "support/attention_text.h"
#include "support/dice.h"

namespace steppe::test {
namespace {

using testing::Each;
using testing::Gt;
using Mask = Attention::Mask;
using Use = Attention::Use;

constexpr float kInfinity = std::numeric_limits<float>::infinity();

int sweeps_of(const CompiledProgram& program) {
  return static_cast<int>(std::ranges::count_if(program.executable.list().steps, [](const Step& step) {
    return std::holds_alternative<Launch>(step) && std::get<Launch>(step).sweep;
  }));
}

// For each sweep.
std::vector<double> skipped_shares(const CompiledProgram& program, const std::vector<Array>& arguments) {
  runtime::Probe probe;
  program.executable.call(views_of(arguments), {}, &probe);
  std::vector<double> shares;
  for (const runtime::StepTime& step : probe.steps) {
    if (step.tiles > 0) shares.push_back(static_cast<double>(step.skipped_tiles) / static_cast<double>(step.tiles));
  }
  return shares;
}

class Sweeps : public testing::TestWithParam<uint64_t> {};

TEST_P(Sweeps, AgreeWithTheReference) {
  Trial trial = trial_for_seed(GetParam());
  trial.settings.forced_tile_side = Dice(GetParam() + 1).pick({4, 7, 16, 32});
  const std::string source = text_of(random_attention(GetParam()));
  ASSERT_TRUE(agrees_with_reference(source, trial));
  EXPECT_GT(sweeps_of(compiler::compile_module(stablehlo::read_module(source), trial.settings)), 0) << source;
}

INSTANTIATE_TEST_SUITE_P(Seeds, Sweeps, test_seeds(56));

class SmallTiles : public testing::Test {
 protected:
  void prepare(Attention attention) {
    attention.rows = attention.columns = kLength;
    source = text_of(attention);
    const stablehlo::Module module = stablehlo::read_module(source);
    arguments = arguments_for(module, Data::kNormal, 1);
    program = compiler::compile_module(module, trial.settings);
  }

  std::span<float> floats(size_t position) {
    Array& array = arguments[position];
    return {static_cast<float*>(array.data()), static_cast<size_t>(array.type().element_count())};
  }

  std::vector<double> skipped() const {
    EXPECT_TRUE(agrees_with_reference(source, trial, arguments));
    return skipped_shares(*program, arguments);
  }

  static constexpr int64_t kLength = 128;
  Trial trial{.settings = {.target = kernel::host_target(kernel::host_isa(), 2), .forced_tile_side = 8}};
  std::string source;
  std::vector<Array> arguments;
  std::optional<CompiledProgram> program;
};

TEST_F(SmallTiles, ThatAMaskRulesOutAreSkipped) {
  for (const auto& [mask, reach, share] : {std::tuple(Mask::kCausal, 0, 0.46),
                                           {Mask::kStored, 0, 0.46},
                                           {Mask::kBand, 8, 0.87},
                                           {Mask::kBlocks, 16, 0.87},
                                           {Mask::kSegments, 16, 0.7},
                                           {Mask::kLengths, 100, 0.05}}) {
    for (const bool is_added : {false, true}) {
      prepare({.mask = mask, .reach = reach, .adds_mask = is_added, .use = is_added ? Use::kMean : Use::kGradients});
      ASSERT_EQ(skipped().size(), is_added ? 1 : 2) << source;
      EXPECT_THAT(skipped(), Each(Gt(share))) << source;
    }
  }
}

TEST_F(SmallTiles, AreNotSkippedWhereAZeroMeetsAnInfinity) {
  prepare({.mask = Mask::kCausal, .fill = -kInfinity});
  floats(2).back() = kInfinity;
  EXPECT_THAT(skipped(), testing::ElementsAre(0));
}

TEST_F(SmallTiles, AreNotSkippedWhereMaskedScoresAreTheLargest) {
  prepare({.mask = Mask::kCausal, .fill = -1e4});
  std::ranges::fill(floats(0), 256);
  std::ranges::fill(floats(1), -256);
  EXPECT_LT(skipped().at(0), 0.01);
}

TEST_F(SmallTiles, GiveTheMeanOfValuesWhoseSumOverflows) {
  prepare({});
  std::ranges::fill(floats(2), 1e38F);
  const Array mean = program->executable.call(views_of(arguments))[0];
  EXPECT_THAT(std::span(static_cast<const float*>(mean.data()), kLength * 2), Each(testing::FloatNear(1e38F, 1e33F)));
}

TEST_P(Work, TheMemoryOfAnAttentionAndItsGradientsIsLinearInItsLength) {
  const auto compile_at = [](int64_t length, Use use) {
    return compile(text_of({.batch = 2, .rows = length, .columns = length, .depth = 64, .use = use}));
  };
  for (const auto& [use, sweeps] : {std::pair(Use::kMean, 1), {Use::kGradients, 2}}) {
    const CompiledProgram program = compile_at(8191, use);
    EXPECT_EQ(sweeps_of(program), sweeps) << describe(program);
    EXPECT_LT(program.statistics.temporary_bytes, 32 << 20);
    EXPECT_LE(compile_at(int64_t{8} * 8191, use).statistics.temporary_bytes, 8 * program.statistics.temporary_bytes);
  }
}

TEST_P(Work, ShortRowsTakeNoSweep) {
  EXPECT_EQ(sweeps_of(compile(text_of({.batch = 12, .rows = 256, .columns = 256, .depth = 64}))), 0);
}

}  // namespace
}  // namespace steppe::test
