#include <gtest/gtest.h>

#include <cmath>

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
  for (auto* generate : {random_program, random_convolution, random_float_convolution, random_dot}) {
    for (uint64_t seed = 0; seed < 500; ++seed) {
      const std::string source = generate(seed);
      ASSERT_NO_THROW(stablehlo::read_module(source)) << "seed " << seed << "\n" << source;
    }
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
