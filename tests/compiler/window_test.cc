#include "ops/window.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <set>

#include "support/dice.h"

namespace steppe::ops {
namespace {

using Meeting = std::array<int64_t, 3>;  // output, tap, input

std::multiset<Meeting> by_definition(const Window& window, const WindowExtents& extents) {
  std::multiset<Meeting> meetings;
  for (int64_t output = 0; output < extents.output; ++output) {
    for (int64_t tap = 0; tap < extents.kernel; ++tap) {
      const int64_t place = (output * window.stride) + (tap * window.kernel_dilation) - window.padding_low;
      if (place < 0 || place % window.input_dilation != 0 || place / window.input_dilation >= extents.input) continue;
      meetings.insert({output, window.reversed ? extents.kernel - 1 - tap : tap, place / window.input_dilation});
    }
  }
  return meetings;
}

struct Walk {
  std::multiset<Meeting> meetings;
  std::multiset<int64_t> outputs;
};

Walk walk(const ir::Compute& compute, const WindowIndices& indices, const WindowExtents& extents) {
  Walk result;
  std::vector<int64_t> place(compute.axes.size());
  const auto value = [&](const ir::Expr& expr) { return evaluate(expr, [&](int axis) { return place[axis]; }); };
  const auto inside = [&](const ir::Expr& expr, int64_t extent) { return value(expr) >= 0 && value(expr) < extent; };
  for (int64_t point = 0; point < static_cast<int64_t>(compute.volume()); ++point) {
    bool is_first_term = true;
    int64_t rest = point;
    for (size_t axis = 0; axis < place.size(); rest /= compute.axes[axis++].extent) {
      place[axis] = rest % compute.axes[axis].extent;
      is_first_term = is_first_term && (!compute.axes[axis].is_reduction || place[axis] == 0);
    }
    if (!inside(indices.output, extents.output)) continue;
    if (is_first_term) result.outputs.insert(value(indices.output));
    const bool exists = std::ranges::all_of(compute.domain.margins(), [&](const ir::Expr& m) { return value(m) >= 0; });
    if (exists && inside(indices.kernel, extents.kernel) && inside(indices.input, extents.input)) {
      result.meetings.insert({value(indices.output), value(indices.kernel), value(indices.input)});
    }
  }
  return result;
}

TEST(Window, ReachesEachOutputAndEachTermOnce) {
  for (uint64_t seed = 0; seed < 5000; ++seed) {
    test::Dice dice(seed);
    const Window window{dice.between(1, 7), dice.between(-9, 30), dice.between(1, 12), dice.between(1, 9),
                        dice.percent(50)};
    const WindowExtents extents{dice.between(1, 14), dice.between(1, 25), dice.between(1, 30)};
    ir::Compute compute;
    const WindowIndices indices = add_window_axes(compute, window, extents);
    const Walk found = walk(compute, indices, extents);
    ASSERT_EQ(found.meetings, by_definition(window, extents)) << "seed " << seed;
    ASSERT_EQ(std::ssize(found.outputs), extents.output) << "seed " << seed;
    ASSERT_EQ(std::ssize(std::set(found.outputs.begin(), found.outputs.end())), extents.output) << "seed " << seed;
  }
}

TEST(Window, AddsNoPeriodForAPhaseWithoutTaps) {
  ir::Compute compute;
  add_window_axes(compute, {.padding_low = 1, .input_dilation = 3}, {.input = 16, .kernel = 2, .output = 48});
  EXPECT_EQ(compute.volume(), 48);
}

TEST(Window, VisitsNoInsertedZeros) {
  ir::Compute phases;
  add_window_axes(phases, {.padding_low = 31, .input_dilation = 16}, {.input = 8, .kernel = 32, .output = 144});
  EXPECT_EQ(phases.volume(), 144 * 2);
  ir::Compute large_kernel;
  add_window_axes(large_kernel, {.padding_low = 1, .input_dilation = 2}, {.input = 64, .kernel = 128, .output = 3});
  EXPECT_EQ(large_kernel.volume(), 3 * 64);
}

}  // namespace
}  // namespace steppe::ops
