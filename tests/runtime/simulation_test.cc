#include "runtime/simulation.h"

#include <gtest/gtest.h>

#include <vector>

namespace steppe::runtime {
namespace {

constexpr double kBarrierAtMost = 1e-4;

TEST(Simulation, TakesWholeRoundsOfEqualItems) {
  EXPECT_NEAR(simulated_makespan(std::vector<double>(32, 1), 16), 2, kBarrierAtMost);
  EXPECT_NEAR(simulated_makespan(std::vector<double>(33, 1), 16), 3, kBarrierAtMost);
}

TEST(Simulation, LetsOthersStealFromASlowWorker) {
  std::vector<double> seconds(16, 1);
  seconds[0] = 5;
  EXPECT_NEAR(simulated_makespan(seconds, 4), 5, kBarrierAtMost);
}

}  // namespace
}  // namespace steppe::runtime
