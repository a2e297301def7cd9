#include "support/network_text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "support/dice.h"

namespace steppe::test {

using Value = NetworkText::Value;

std::string NetworkText::type_of(const std::vector<int64_t>& shape) const {
  return fmt::format("tensor<{}{}{}>", fmt::join(shape, "x"), shape.empty() ? "" : "x", element_);
}

Value NetworkText::input(std::vector<int64_t> shape) {
  Value value{fmt::format("%v{}", values_++), std::move(shape)};
  arguments_.push_back(value.name + ": " + type_of(value.shape));
  return value;
}

Value NetworkText::parameter(std::vector<int64_t> shape) {
  parameters_.push_back(static_cast<int>(arguments_.size()));
  return input(std::move(shape));
}

Value NetworkText::op(const std::string& name, const std::vector<Value>& operands, std::vector<int64_t> shape,
                      const std::string& attributes, const std::string& combiner) {
  std::vector<std::string> names;
  std::vector<std::string> types;
  for (const Value& operand : operands) {
    names.push_back(operand.name);
    types.push_back(type_of(operand.shape));
  }
  const std::string region =
      fmt::format("({{^bb0(%a: {0}, %b: {0}): %c = stablehlo.{1} %a, %b : {0}\n stablehlo.return %c : {0}}})",
                  type_of({}), combiner);
  Value value{fmt::format("%v{}", values_++), std::move(shape)};
  body_ += fmt::format("  {} = \"stablehlo.{}\"({}) {} {{{}}} : ({}) -> {}\n", value.name, name, fmt::join(names, ", "),
                       combiner.empty() ? "" : region, attributes, fmt::join(types, ", "), type_of(value.shape));
  return value;
}

Value NetworkText::zero(std::vector<int64_t> shape) {
  const std::string value = fmt::format("value = dense<{}> : {}", element_[0] == 'i' ? "0" : "0.0", type_of(shape));
  return op("constant", {}, std::move(shape), value);
}

Value NetworkText::convolve(const Value& x, int64_t features, int64_t taps, int64_t stride, int64_t groups) {
  const Value weights = parameter({features, x.shape[1] / groups, taps, taps});
  return op("convolution", {x, weights},
            {x.shape[0], features, ((x.shape[2] - 1) / stride) + 1, ((x.shape[3] - 1) / stride) + 1},
            fmt::format("dimension_numbers = #stablehlo.conv<[b, f, 0, 1]x[o, i, 0, 1]->[b, f, 0, 1]>, "
                        "window_strides = array<i64: {0}, {0}>, padding = dense<{1}> : tensor<2x2xi64>, "
                        "feature_group_count = {2} : i64, batch_group_count = 1 : i64",
                        stride, taps / 2, groups));
}

Value NetworkText::apply(const std::string& name, const Value& x, const Value& y) { return op(name, {x, y}, x.shape); }

Value NetworkText::apply_by_channel(const std::string& name, const Value& x) {
  return apply(name, x, spread(parameter({x.shape[1]}), x));
}

Value NetworkText::relu(const Value& x) { return apply("maximum", x, zero(x.shape)); }

Value NetworkText::join(const std::vector<Value>& pieces) {
  std::vector<int64_t> shape = pieces[0].shape;
  shape[1] = 0;
  for (const Value& piece : pieces) shape[1] += piece.shape[1];
  return op("concatenate", pieces, shape, "dimension = 1 : i64");
}

Value NetworkText::channels(const Value& x, int64_t start, int64_t count) {
  return op("slice", {x}, {x.shape[0], count, x.shape[2], x.shape[3]},
            fmt::format("start_indices = array<i64: 0, {}, 0, 0>, limit_indices = array<i64: {}, {}, {}, {}>, "
                        "strides = array<i64: 1, 1, 1, 1>",
                        start, x.shape[0], start + count, x.shape[2], x.shape[3]));
}

Value NetworkText::pool(const Value& x) {
  return op("reduce_window", {x, zero()}, {x.shape[0], x.shape[1], (x.shape[2] + 1) / 2, (x.shape[3] + 1) / 2},
            "window_dimensions = array<i64: 1, 1, 3, 3>, window_strides = array<i64: 1, 1, 2, 2>, "
            "padding = dense<[[0, 0], [0, 0], [1, 1], [1, 1]]> : tensor<4x2xi64>",
            "maximum");
}

Value NetworkText::channel_sums(const Value& x) {
  return op("reduce", {x, zero()}, {x.shape[1]}, "dimensions = array<i64: 0, 2, 3>", "add");
}

Value NetworkText::spread(const Value& by_channel, const Value& like) {
  return op("broadcast_in_dim", {by_channel}, like.shape, "broadcast_dimensions = array<i64: 1>");
}

std::string NetworkText::finish(const std::vector<Value>& results) const {
  std::vector<std::string> names;
  std::vector<std::string> types;
  for (const Value& result : results) {
    names.push_back(result.name);
    types.push_back(type_of(result.shape));
  }
  return fmt::format("func.func @main({0}) -> ({1}) {{\n{2}  return {3} : {1}\n}}", fmt::join(arguments_, ", "),
                     fmt::join(types, ", "), body_, fmt::join(names, ", "));
}

namespace {

class NetworkWriter {
 public:
  explicit NetworkWriter(uint64_t seed) : dice_(seed), is_exact_(dice_.percent(75)), net_(is_exact_ ? "i32" : "f32") {}

  RandomNetwork run() && {
    const int64_t batch = dice_.pick({1, 2, 4, 6});
    const int64_t channels = dice_.pick({3, 16});
    const int64_t height = dice_.between(2, 6);
    Value x = net_.input({batch, channels, height, dice_.between(2, 7)});
    x = affine(net_.convolve(x, width(), dice_.pick({1, 3})));
    for (int64_t left = is_exact_ ? dice_.between(1, 4) : 1; left > 0; --left) {
      x = block(x);
      if (dice_.percent(10)) results_.push_back(x);
    }
    results_.push_back(dice_.percent(50) ? net_.convolve(x, width()) : net_.channel_sums(x));
    return {net_.finish(results_), net_.parameters()};
  }

 private:
  int64_t width() { return dice_.pick({4, 8, 16, 16, 24, 32, 96}); }

  Value affine(Value x) {
    for (const char* op : {"subtract", "multiply", "add"}) x = dice_.percent(60) ? net_.apply_by_channel(op, x) : x;
    return dice_.percent(70) ? net_.relu(x) : x;
  }

  Value normalized(const Value& x) {
    const Value centered = net_.apply("subtract", x, net_.spread(net_.channel_sums(x), x));
    const Value squares = net_.channel_sums(net_.apply("multiply", centered, centered));
    if (dice_.percent(20)) results_.push_back(squares);
    return net_.apply("add", centered, net_.spread(squares, x));
  }

  Value block(const Value& x) {
    const int64_t channels = x.shape[1];
    switch (dice_.between(0, is_exact_ ? 6 : 3)) {
      case 0: return affine(net_.convolve(x, channels, 3, dice_.between(1, 2), channels));
      case 1: return net_.relu(net_.apply("add", affine(net_.convolve(x, channels, channels > 32 ? 1 : 3)), x));
      case 2: return net_.pool(x);
      case 3: return affine(net_.convolve(x, dice_.percent(20) ? 256 : width()));
      case 4: return slices_added(x);
      default: return grown(x);
    }
  }

  Value grown(Value x) {
    const bool is_nested = dice_.percent(50);
    const bool grows_at_end = dice_.percent(75);
    const bool has_statistics = dice_.percent(60);
    std::vector<Value> pieces{x};
    for (int64_t left = dice_.between(2, 4); left > 0; --left) {
      const Value input = affine(has_statistics ? normalized(x) : x);
      const Value piece = dice_.percent(80) ? net_.convolve(input, dice_.pick({1, 8, 16})) : net_.channels(input, 0, 1);
      if (is_nested) pieces = {x};
      pieces.insert(grows_at_end ? pieces.end() : pieces.begin(), piece);
      x = net_.join(pieces);
      if (dice_.percent(10)) results_.push_back(x);
    }
    return x;
  }

  // As in the gradient of a growing concatenation.
  Value slices_added(const Value& x) {
    const int64_t count = dice_.between(3, 5);
    const int64_t each = dice_.pick({1, 4, 8});
    std::vector<Value> pieces = cut(net_.convolve(x, count * each), each);
    for (int64_t left = count - 1; left > 1; --left) {
      const std::vector<Value> terms = cut(affine(net_.convolve(pieces[left], left * each)), each);
      if (dice_.percent(15)) results_.push_back(dice_.pick(dice_.percent(50) ? terms : pieces));
      for (int64_t i = 0; i < left; ++i) pieces[i] = net_.apply("add", pieces[i], terms[i]);
    }
    return net_.apply("subtract", pieces[0], pieces[1]);
  }

  std::vector<Value> cut(const Value& x, int64_t each) {
    std::vector<Value> pieces;
    for (int64_t start = 0; start < x.shape[1]; start += each) pieces.push_back(net_.channels(x, start, each));
    return pieces;
  }

  Dice dice_;
  bool is_exact_;
  NetworkText net_;
  std::vector<Value> results_;
};

}  // namespace

RandomNetwork random_network(uint64_t seed) { return NetworkWriter(seed).run(); }

}  // namespace steppe::test
