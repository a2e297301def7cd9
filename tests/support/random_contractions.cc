#include "support/random_contractions.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "base/arithmetic.h"
#include "support/random_types.h"

namespace steppe::test {
namespace {

constexpr ContractionLimits kAlone = {.elements = 150'000, .multiply_adds = 2'000'000};

// Most small and empty draws are passed over, or they would crowd out the rest.
bool is_worth_keeping(Dice& dice, const Contraction& drawn, double multiply_adds, ContractionLimits limits) {
  if (std::max({volume(drawn.lhs), volume(drawn.rhs), volume(drawn.result)}) > limits.elements) return false;
  if (multiply_adds > limits.multiply_adds) return false;
  if (multiply_adds == 0) return dice.percent(4);
  return multiply_adds >= limits.multiply_adds / 100 || dice.percent(15);
}

// One spatial dimension of a convolution.
struct Window {
  int64_t input = 1, kernel = 1, stride = 1, low = 0, high = 0, input_dilation = 1, kernel_dilation = 1;
  bool reversed = false;

  int64_t dilated_input() const { return input == 0 ? 0 : ((input - 1) * input_dilation) + 1; }
  int64_t dilated_kernel() const { return ((kernel - 1) * kernel_dilation) + 1; }
  int64_t padded_input() const { return low + dilated_input() + high; }
  int64_t output() const {
    return padded_input() < dilated_kernel() ? 0 : ((padded_input() - dilated_kernel()) / stride) + 1;
  }
};

// The chance, in percent, of each feature in each spatial dimension. Real convolutions use only a few at once.
struct Style {
  int stride, input_dilation, kernel_dilation, odd_padding, reversal, large_kernel;
};

Style draw_style(Dice& dice) {
  const auto feature = [&](int chance) { return dice.percent(chance) ? 75 : 0; };
  return {feature(40), feature(35), feature(30), feature(35), feature(20), feature(25)};
}

Window draw_window(Dice& dice, int64_t input, const Style& style) {
  Window window = {.input = input};
  if (dice.percent(style.stride)) window.stride = dice.pick({2, 2, 2, 3, 4, 5, 6});
  if (dice.percent(style.input_dilation)) window.input_dilation = dice.pick({2, 2, 2, 3, 4, 6, 16});
  if (dice.percent(style.kernel_dilation)) window.kernel_dilation = dice.pick({2, 2, 3, 4, 6});
  window.reversed = dice.percent(style.reversal);
  // As in a weight gradient, a large kernel covers about the whole input, or more.
  const bool large = dice.percent(style.large_kernel);
  window.kernel = large ? std::max<int64_t>(1, (window.dilated_input() / window.kernel_dilation) + dice.between(-4, 2))
                        : dice.pick({1, 1, 2, 2, 3, 3, 3, 3, 4, 5, 7, 9});
  const int64_t reach = large ? 3 : window.dilated_kernel() - 1;
  if (dice.percent(style.odd_padding)) {
    window.low = dice.between(-5, reach + 4);
    window.high = dice.between(-5, reach + 4);
  } else if (dice.percent(50)) {
    window.low = reach / 2;
    window.high = reach - window.low;
  } else if (dice.percent(40)) {
    window.low = window.high = reach;
  }
  window.high -= std::min<int64_t>(0, window.padded_input());
  return window;
}

// Where the two named dimensions lie, and then the spatial ones.
std::vector<int64_t> draw_layout(Dice& dice, int64_t rank, bool is_kernel) {
  if (dice.percent(40)) return dice.permutation(rank);
  std::vector<int64_t> layout(rank);
  std::iota(layout.begin(), layout.end(), 0);
  if (dice.percent(50)) return layout;
  // Features last.
  std::rotate(layout.begin() + (is_kernel ? 0 : 1), layout.end() - (is_kernel ? 2 : 1), layout.end());
  if (is_kernel) std::swap(layout[0], layout[1]);
  return layout;
}

std::string layout_text(const std::vector<int64_t>& layout, const char* first, const char* second) {
  std::vector<std::string> labels(layout.size());
  labels[layout[0]] = first;
  labels[layout[1]] = second;
  for (size_t d = 2; d < layout.size(); ++d) labels[layout[d]] = std::to_string(d - 2);
  return fmt::format("[{}]", fmt::join(labels, ", "));
}

std::string window_attributes(const std::vector<Window>& windows) {
  if (windows.empty()) return "";
  Shape strides;
  Shape input_dilations;
  Shape kernel_dilations;
  std::vector<std::string> padding;
  std::vector<std::string> reversal;
  for (const Window& window : windows) {
    strides.push_back(window.stride);
    input_dilations.push_back(window.input_dilation);
    kernel_dilations.push_back(window.kernel_dilation);
    padding.push_back(fmt::format("[{}, {}]", window.low, window.high));
    reversal.emplace_back(window.reversed ? "true" : "false");
  }
  return fmt::format(", {}, padding = dense<[{}]> : tensor<{}x2xi64>, {}, {}, window_reversal = array<i1: {}>",
                     array_attribute("window_strides", strides), fmt::join(padding, ", "), windows.size(),
                     array_attribute("lhs_dilation", input_dilations),
                     array_attribute("rhs_dilation", kernel_dilations), fmt::join(reversal, ", "));
}

int64_t draw_channels(Dice& dice) { return dice.percent(15) ? 1 : std::min<int64_t>(random_extent(dice), 72); }

struct Groups {
  int64_t batch = 1, feature = 1;
};

// Batch, features, then the spatial sizes.
Shape draw_input(Dice& dice, int64_t rank, const Groups& groups) {
  const int64_t batch = dice.percent(75) ? dice.between(1, 4) : draw_channels(dice);
  const int64_t features = groups.feature > 1 && dice.percent(40) ? 1 : draw_channels(dice);
  Shape input = {batch * groups.batch, features * groups.feature};
  while (std::ssize(input) < rank) input.push_back(random_extent(dice));
  return input;
}

std::string as_program(Dice& dice, const Contraction& contraction, ElementType type) {
  const ElementType result = dice.percent(15) ? wider_type(type) : type;
  FunctionText text;
  const Values operands = {text.argument({type, contraction.lhs}), text.argument({type, contraction.rhs})};
  return text.as_function("main",
                          {text.op(contraction.op, operands, {result, contraction.result}, contraction.attributes)});
}

}  // namespace

Contraction draw_convolution(Dice& dice, const std::optional<Shape>& lhs, ContractionLimits limits) {
  // Drawn once, so that the limits do not favour the kinds that tend to be small.
  const int64_t rank = lhs ? std::ssize(*lhs) : 2 + dice.pick({0, 1, 1, 1, 2, 2, 2, 2, 2, 2, 3, 3});
  const int64_t grouping = dice.between(0, 9);
  const Style style = draw_style(dice);
  while (true) {
    const std::vector<int64_t> input_layout = draw_layout(dice, rank, false);
    const std::vector<int64_t> kernel_layout = draw_layout(dice, rank, true);
    const std::vector<int64_t> output_layout = dice.percent(60) ? input_layout : draw_layout(dice, rank, false);
    const auto draw_groups = [&](int64_t dimension) {
      return lhs ? random_divisor(dice, (*lhs)[input_layout[dimension]]) : std::max<int64_t>(2, draw_channels(dice));
    };
    const Groups groups = {.batch = grouping == 0 || grouping == 1 ? draw_groups(0) : 1,
                           .feature = grouping >= 7 ? draw_groups(1) : 1};
    const Shape input = lhs ? gather(*lhs, input_layout) : draw_input(dice, rank, groups);
    const int64_t group_count = groups.batch * groups.feature;
    const int64_t features = group_count * (group_count > 1 && dice.percent(40) ? 1 : draw_channels(dice));

    Shape kernel = {features, input[1] / groups.feature};
    Shape output = {input[0] / groups.batch, features};
    std::vector<Window> windows;
    auto terms = static_cast<double>(kernel[1]);
    for (int64_t d = 2; d < rank; ++d) {
      const Window& window = windows.emplace_back(draw_window(dice, input[d], style));
      kernel.push_back(window.kernel);
      output.push_back(window.output());
      terms *= static_cast<double>(ceil_div(window.kernel, window.input_dilation));
    }
    Contraction drawn = {.op = "convolution",
                         .lhs = scatter(input, input_layout),
                         .rhs = scatter(kernel, kernel_layout),
                         .result = scatter(output, output_layout)};
    if (!is_worth_keeping(dice, drawn, volume(output) * terms, limits)) continue;
    drawn.attributes = fmt::format(
        "dimension_numbers = #stablehlo.conv<{}x{}->{}>, batch_group_count = {} : i64, feature_group_count = {} : "
        "i64{}",
        layout_text(input_layout, "b", "f"), layout_text(kernel_layout, "o", "i"), layout_text(output_layout, "b", "f"),
        groups.batch, groups.feature, window_attributes(windows));
    return drawn;
  }
}

Contraction draw_dot(Dice& dice, const std::optional<Shape>& lhs, ContractionLimits limits) {
  const auto draw_extents = [&](int64_t count) {
    Shape shape(count);
    for (int64_t& extent : shape) extent = random_extent(dice);
    return shape;
  };
  const int64_t rank = lhs ? std::ssize(*lhs) : dice.pick({0, 1, 1, 2, 2, 2, 2, 2, 2, 3, 3, 3, 3, 4, 4});
  while (true) {
    Contraction drawn = {.op = "dot_general", .lhs = lhs ? *lhs : draw_extents(rank)};
    const int64_t summed = std::min<int64_t>(rank, dice.pick({0, 1, 1, 1, 1, 1, 1, 1, 2, 2, 3}));
    const int64_t shared = std::min<int64_t>(rank, summed + dice.pick({0, 0, 0, 1, 1, 2}));
    // Each operand's dimensions: the contracting ones, the batching ones, then its own.
    const std::vector<int64_t> left = dice.permutation(rank);
    const std::vector<int64_t> right = dice.permutation(shared + dice.pick({0, 1, 1, 1, 1, 2}));
    const auto part = [](const std::vector<int64_t>& order, int64_t begin, int64_t end) {
      return std::vector<int64_t>(order.begin() + begin, order.begin() + end);
    };
    // A long sum into a small result is split over threads.
    if (!lhs && summed > 0 && dice.percent(10)) drawn.lhs[left[0]] = dice.between(1000, 30'000);
    drawn.rhs = draw_extents(std::ssize(right));
    for (int64_t i = 0; i < shared; ++i) drawn.rhs[right[i]] = drawn.lhs[left[i]];

    drawn.result = gather(drawn.lhs, part(left, summed, shared));
    const auto append_own = [&](const Shape& shape, const std::vector<int64_t>& order) {
      std::vector<int64_t> own = part(order, shared, std::ssize(order));
      std::ranges::sort(own);
      for (int64_t d : own) drawn.result.push_back(shape[d]);
    };
    append_own(drawn.lhs, left);
    append_own(drawn.rhs, right);
    const double multiply_adds = volume(drawn.result) * volume(gather(drawn.lhs, part(left, 0, summed)));
    if (!is_worth_keeping(dice, drawn, multiply_adds, limits)) continue;
    drawn.attributes = fmt::format(
        "dot_dimension_numbers = #stablehlo.dot<lhs_batching_dimensions = [{}], rhs_batching_dimensions = [{}], "
        "lhs_contracting_dimensions = [{}], rhs_contracting_dimensions = [{}]>",
        fmt::join(part(left, summed, shared), ", "), fmt::join(part(right, summed, shared), ", "),
        fmt::join(part(left, 0, summed), ", "), fmt::join(part(right, 0, summed), ", "));
    return drawn;
  }
}

std::string random_convolution(uint64_t seed) {
  Dice dice(seed);
  const ElementType type = random_element_type(dice);
  return as_program(dice, draw_convolution(dice, std::nullopt, kAlone), type);
}

std::string random_float_convolution(uint64_t seed) {
  Dice dice(~seed);
  const ElementType type = random_float_type(dice);
  return as_program(dice, draw_convolution(dice, std::nullopt, kAlone), type);
}

std::string random_dot(uint64_t seed) {
  Dice dice(seed);
  const ElementType type = random_element_type(dice);
  return as_program(dice, draw_dot(dice, std::nullopt, kAlone), type);
}

}  // namespace steppe::test
