// Convolutions in PyTorch's terms, as programs.
#pragma once

#include <fmt/format.h>

#include <string>
#include <vector>

namespace steppe::test {

struct ConvolutionText {
  int64_t batch = 1;
  int64_t channels = 1;  // these two in each group
  int64_t features = 1;
  std::vector<int64_t> size;
  std::vector<int64_t> taps;
  int64_t padding = 0;
  int64_t dilation = 1;
  int64_t stride = 1;
  int64_t input_dilation = 1;
  int64_t groups = 1;
  bool is_reversed = false;
  bool has_channels_last = false;
  // Its input is a logarithm, which is not finite for a zero, and a third argument is added to its result.
  bool is_fused = false;
  std::string precision = "DEFAULT";

  std::string program(const std::string& type = "f32") const {
    std::vector<int64_t> outputs;
    std::vector<int> dimensions;
    for (size_t i = 0; i < size.size(); ++i) {
      const int64_t room = ((size[i] - 1) * input_dilation) + (2 * padding) - ((taps[i] - 1) * dilation);
      outputs.push_back((room / stride) + 1);
      dimensions.push_back(static_cast<int>(i));
    }
    const auto activation = [&](int64_t depth, const std::vector<int64_t>& places) {
      return has_channels_last
                 ? fmt::format("tensor<{}x{}x{}x{}>", batch, fmt::join(places, "x"), depth * groups, type)
                 : fmt::format("tensor<{}x{}x{}x{}>", batch, depth * groups, fmt::join(places, "x"), type);
    };
    const auto each = [&](const auto& value) {
      return fmt::format("[{}]", fmt::join(std::vector(size.size(), value), ", "));
    };
    const std::string space = fmt::format("{}", fmt::join(dimensions, ", "));
    return fmt::format(
        R"(func.func @main(%x: {0}, %w: {1}, %z: {2}) -> {2} {{
  %size = stablehlo.abs %x : {0}
  %log = stablehlo.{14} %size : {0}
  %y = stablehlo.convolution({3}, %w) dim_numbers = {4}x[o, i, {5}]->{4},
      window = {{stride = {6}, pad = {7}, lhs_dilate = {8}, rhs_dilate = {9}, reverse = {10}}}
      {{batch_group_count = 1 : i64, feature_group_count = {11} : i64,
       precision_config = [#stablehlo<precision {12}>, #stablehlo<precision {12}>]}} : ({0}, {1}) -> {2}
  %sum = stablehlo.add %y, %z : {2}
  return {13} : {2}
}})",
        activation(channels, size),
        fmt::format("tensor<{}x{}x{}x{}>", features * groups, channels, fmt::join(taps, "x"), type),
        activation(features, outputs), is_fused ? "%log" : "%x",
        has_channels_last ? "[b, " + space + ", f]" : "[b, f, " + space + "]", space, each(stride),
        each(fmt::format("[{0}, {0}]", padding)), each(input_dilation), each(dilation),
        each(std::string(is_reversed ? "true" : "false")), groups, precision, is_fused ? "%sum" : "%y",
        is_fused ? "log" : "abs");
  }
};

}  // namespace steppe::test
