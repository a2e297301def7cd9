#include "support/random_windows.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/arithmetic.h"
#include "support/program_draft.h"

namespace steppe::test {
namespace {

// The reference visits every tap of every window.
constexpr double kMostTaps = 200'000;

struct Axis {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t low = 0;
  int64_t high = 0;
  int64_t base_dilation = 1;
  int64_t window_dilation = 1;
};

Windows describe(const Shape& operand, const std::vector<Axis>& axes, bool has_dilations) {
  Windows windows;
  std::vector<std::string> padding;
  for (size_t d = 0; d < axes.size(); ++d) {
    const Axis& axis = axes[d];
    const int64_t padded = axis.low + (operand[d] == 0 ? 0 : ((operand[d] - 1) * axis.base_dilation) + 1) + axis.high;
    const int64_t span = ((axis.size - 1) * axis.window_dilation) + 1;
    windows.counts.push_back(span > padded ? 0 : ((padded - span) / axis.stride) + 1);
    windows.taps *= static_cast<double>(axis.size);
    padding.push_back(fmt::format("[{}, {}]", axis.low, axis.high));
  }
  const auto add = [&](std::string_view name, int64_t Axis::* field) {
    Shape values;
    for (const Axis& axis : axes) values.push_back(axis.*field);
    windows.attributes += array_attribute(name, values) + ", ";
  };
  add("window_dimensions", &Axis::size);
  add("window_strides", &Axis::stride);
  if (has_dilations) {
    add("base_dilations", &Axis::base_dilation);
    add("window_dilations", &Axis::window_dilation);
  }
  windows.attributes += fmt::format("padding = dense<[{}]> : tensor<{}x2xi64>", fmt::join(padding, ", "), axes.size());
  return windows;
}

Axis plain_axis(Dice& dice, int64_t extent) {
  if (dice.percent(40)) return {};
  Axis axis = {.size = dice.percent(8) ? std::max<int64_t>(extent, 1) : dice.pick({1, 2, 2, 3, 3, 4, 7})};
  axis.stride = dice.percent(30) ? axis.size : dice.pick({1, 1, 2, 3});
  if (dice.percent(50)) axis.low = dice.between(0, axis.size - 1);
  if (dice.percent(50)) axis.high = dice.between(0, axis.size - 1);
  return axis;
}

Axis any_axis(Dice& dice, int64_t extent) {
  Axis axis = plain_axis(dice, extent);
  if (dice.percent(12)) axis.base_dilation = dice.between(2, 3);
  if (dice.percent(15)) axis.window_dilation = dice.between(2, 3);
  if (dice.percent(8)) axis.low = dice.between(-2, 5);
  if (dice.percent(8)) axis.high = dice.between(-2, 5);
  return axis;
}

bool is_fit(Dice& dice, const Windows& windows) {
  const double count = volume(windows.counts);
  return count <= kMostElements && count * windows.taps <= kMostTaps && (count > 0 || dice.percent(5));
}

}  // namespace

Windows draw_windows(Dice& dice, const Shape& operand) {
  while (true) {
    std::vector<Axis> axes(operand.size());
    if (volume(operand) > 0 && !operand.empty() && dice.percent(35)) {
      const int64_t d = dice.between(0, std::ssize(operand) - 1);
      axes[d].size = operand[d];
      (dice.percent(60) ? axes[d].low : axes[d].high) = operand[d] - 1;
    } else {
      for (size_t d = 0; d < axes.size(); ++d) axes[d] = any_axis(dice, operand[d]);
    }
    Windows windows = describe(operand, axes, true);
    if (is_fit(dice, windows)) return windows;
  }
}

Windows draw_plain_windows(Dice& dice, const Shape& operand) {
  while (true) {
    std::vector<Axis> axes;
    for (const int64_t extent : operand) axes.push_back(plain_axis(dice, extent));
    Windows windows = describe(operand, axes, false);
    if (is_fit(dice, windows)) return windows;
  }
}

}  // namespace steppe::test
