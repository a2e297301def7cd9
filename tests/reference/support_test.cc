#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "reference/compare.h"
#include "reference/interpreter.h"
#include "reference/random_arguments.h"
#include "stablehlo/read.h"
#include "support/arrays.h"
#include "support/guarded_buffer.h"
#include "support/random_contractions.h"
#include "support/random_program.h"

namespace steppe::test {
namespace {

TEST(RandomArguments, FloatsAreStandardNormalAndFollowTheSeed) {
  constexpr int64_t kCount = 40'000;
  const auto draw = [](uint64_t seed) {
    return reference::random_arguments({{ElementType::kFloat64, {kCount}}}, seed)[0];
  };
  const Array values = draw(1);
  const auto moment = [&](int power) {
    double sum = 0;
    for (int64_t i = 0; i < kCount; ++i) sum += std::pow(float_at(values, i), power);
    return sum / kCount;
  };
  // Four standard errors each.
  EXPECT_NEAR(moment(1), 0, 0.02);
  EXPECT_NEAR(moment(2), 1, 0.03);
  EXPECT_NEAR(moment(4), 3, 0.2);
  EXPECT_EQ(float_at(draw(1), kCount - 1), float_at(values, kCount - 1));
  EXPECT_NE(float_at(draw(2), kCount - 1), float_at(values, kCount - 1));
}

TEST(Generators, WriteValidPrograms) {
  for (auto* generate :
       {random_program, random_convolution, random_float_convolution, random_dot, random_indexed_program,
        random_windowed_program, random_sorting_program, random_control_program}) {
    for (uint64_t seed = 0; seed < 500; ++seed) {
      const std::string source = generate(seed);
      ASSERT_NO_THROW(stablehlo::read_module(source)) << "seed " << seed << "\n" << source;
    }
  }
}

// Programs whose results are mostly too sensitive to judge would test little.
TEST(Generators, WriteProgramsThatCanBeJudged) {
  constexpr int kSeeds = 24;
  for (auto* generate :
       {random_indexed_program, random_windowed_program, random_sorting_program, random_control_program}) {
    int judged = 0;
    for (uint64_t seed = 0; seed < kSeeds; ++seed) {
      const stablehlo::Module module = stablehlo::read_module(generate(seed));
      const std::vector<Array> arguments = random_arguments_for(module, seed);
      const auto comparison =
          reference::check_results(module, views_of(arguments), reference::interpret(module, views_of(arguments)));
      EXPECT_TRUE(comparison.passed()) << "seed " << seed;
      const auto is_judged = [](const auto& result) { return result.uncertain * 10 <= result.elements; };
      judged += std::ranges::all_of(comparison.results, is_judged) ? 1 : 0;
    }
    EXPECT_GT(judged, kSeeds * 3 / 4);
  }
}

void touch(volatile std::byte* place) { *place = std::byte{0}; }

TEST(GuardedBufferDeathTest, FaultsOnTheGuardedSide) {
  const GuardedBuffer at_end(10, GuardSide::kEnd);
  const GuardedBuffer at_start(10, GuardSide::kStart);
  EXPECT_DEATH(touch(at_end.data() + 10), "");
  EXPECT_DEATH(touch(at_start.data() - 1), "");
}

TEST(GuardedBuffer, NoticesWritesOnTheOtherSide) {
  for (GuardSide side : {GuardSide::kEnd, GuardSide::kStart}) {
    const GuardedBuffer buffer(10, side);
    EXPECT_EQ(buffer.data()[9], kPoison);
    touch(buffer.data());
    touch(buffer.data() + 9);
    EXPECT_TRUE(buffer.margins_intact());
    touch(side == GuardSide::kEnd ? buffer.data() - 1 : buffer.data() + 10);
    EXPECT_FALSE(buffer.margins_intact());
  }
}

}  // namespace
}  // namespace steppe::test
