#include "schedule/launches/memory_plan.h"

#include <gtest/gtest.h>

#include "support/dice.h"

namespace steppe::schedule {
namespace {

TEST(MemoryPlan, KeepsApartWhatIsAliveTogether) {
  for (uint64_t seed = 0; seed < 200; ++seed) {
    test::Dice dice(seed);
    std::vector<Lifetime> lives(dice.between(1, 40));
    for (Lifetime& life : lives) {
      life.bytes = dice.between(1, 5000);
      life.first = static_cast<int>(dice.between(0, 30));
      life.last = life.first + static_cast<int>(dice.between(0, 6));
    }
    const MemoryPlan plan = plan_memory(lives);
    for (size_t i = 0; i < lives.size(); ++i) {
      ASSERT_EQ(plan.offsets[i] % 64, 0);
      ASSERT_LE(plan.offsets[i] + lives[i].bytes, plan.bytes);
      for (size_t j = 0; j < i; ++j) {
        if (lives[i].last < lives[j].first || lives[j].last < lives[i].first) continue;
        ASSERT_TRUE(plan.offsets[i] + lives[i].bytes <= plan.offsets[j] ||
                    plan.offsets[j] + lives[j].bytes <= plan.offsets[i])
            << "seed " << seed;
      }
    }
  }
}

TEST(MemoryPlan, AChainNeedsTwoBuffers) {
  std::vector<Lifetime> lives;
  lives.reserve(100);
  for (int i = 0; i < 100; ++i) lives.push_back({.bytes = 1024, .first = i, .last = i + 1});
  EXPECT_EQ(plan_memory(lives).bytes, 2048);
}

}  // namespace
}  // namespace steppe::schedule
