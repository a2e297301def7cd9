#include "cli/check_programs.h"

#include <fmt/format.h>

#include <functional>

#include "base/element_type.h"

namespace steppe::cli {
namespace {

std::string tensor(std::initializer_list<int> shape, std::string_view element = "f32") {
  return fmt::format("tensor<{}x{}>", fmt::join(shape, "x"), element);
}

// The body takes %x and maybe %y, and gives %r.
std::string function(const std::vector<std::string>& arguments, const std::string& result, const std::string& body) {
  const std::string second = arguments.size() > 1 ? ", %y: " + arguments[1] : "";
  return fmt::format(
      "func.func @main(%x: {0}{1}) -> {2} {{\n%zero = stablehlo.constant dense<0.0> : tensor<f32>\n{3}\nreturn %r : "
      "{2}\n}}",
      arguments[0], second, result, body);
}

std::string reduce(std::string_view from, std::string_view op, int dimension, const std::string& type,
                   const std::string& result) {
  return fmt::format(
      "stablehlo.reduce({} init: %zero) applies stablehlo.{} across dimensions = [{}] : ({}, tensor<f32>) -> {}\n",
      from, op, dimension, type, result);
}

// From %s to %p, along the last of three dimensions.
std::string softmax(int batch, int rows, int columns) {
  const std::string all = tensor({batch, rows, columns});
  const std::string each = tensor({batch, rows});
  return fmt::format(R"(%top = {2}%tops = stablehlo.broadcast_in_dim %top, dims = [0, 1] : ({1}) -> {0}
%below = stablehlo.subtract %s, %tops : {0}
%e = stablehlo.exponential %below : {0}
%sum = {3}%sums = stablehlo.broadcast_in_dim %sum, dims = [0, 1] : ({1}) -> {0}
%p = stablehlo.divide %e, %sums : {0}
)",
                     all, each, reduce("%s", "maximum", 2, all, each), reduce("%e", "add", 2, all, each));
}

constexpr std::string_view kAdd =
    "({^bb0(%a: tensor<f32>, %b: tensor<f32>):\n%c = stablehlo.add %a, %b : tensor<f32>\nstablehlo.return %c : "
    "tensor<f32>})";

std::string elementwise(int n) {
  const std::string type = tensor({n, n});
  return function({type, type}, type,
                  fmt::format("%t = stablehlo.tanh %x : {0}\n%r = stablehlo.multiply %t, %y : {0}", type));
}

std::string transpose(int n) {
  const std::string type = tensor({n, n});
  return function({type}, type, fmt::format("%r = stablehlo.transpose %x, dims = [1, 0] : ({0}) -> {0}", type));
}

std::string sums(int dimension, int n) {
  return function({tensor({n, n})}, tensor({n}), "%r = " + reduce("%x", "add", dimension, tensor({n, n}), tensor({n})));
}

std::string row_softmax(int n) {
  const std::string type = tensor({4, n, n / 4});
  return function(
      {type}, type,
      fmt::format("%s = stablehlo.negate %x : {0}\n{1}%r = stablehlo.sqrt %p : {0}", type, softmax(4, n, n / 4)));
}

std::string scan(int n) {
  const std::string type = tensor({n / 16, 4 * n});
  return function(
      {type}, type,
      fmt::format(
          R"(%r = "stablehlo.reduce_window"(%x, %zero) {1} {{window_dimensions = array<i64: 1, {2}>, padding = dense<[[0, 0], [{3}, 0]]> : tensor<2x2xi64>}} : ({0}, tensor<f32>) -> {0})",
          type, kAdd, 4 * n, (4 * n) - 1));
}

std::string sort(int n) {
  const std::string type = tensor({n, n / 4});
  return function({type}, type,
                  fmt::format(R"(%r = "stablehlo.sort"(%x) ({{^bb0(%a: tensor<f32>, %b: tensor<f32>):
%c = stablehlo.compare LT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
stablehlo.return %c : tensor<i1>}}) {{dimension = 1 : i64}} : ({0}) -> {0})",
                              type));
}

// Gives %at, which picks some rows twice and others never.
std::string row_numbers(int n) {
  return fmt::format(R"(%i = stablehlo.iota dim = 0 : {0}
%squares = stablehlo.multiply %i, %i : {0}
%n = stablehlo.constant dense<{1}> : {0}
%at = stablehlo.remainder %squares, %n : {0}
)",
                     tensor({n, 1}, "i32"), n);
}

std::string gather(int n) {
  const std::string type = tensor({n, n});
  return function(
      {type}, type,
      fmt::format(
          R"({1}%r = "stablehlo.gather"(%x, %at) {{dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>, slice_sizes = array<i64: 1, {2}>}} : ({0}, {3}) -> {0})",
          type, row_numbers(n), n, tensor({n, 1}, "i32")));
}

std::string scatter(int n) {
  const std::string type = tensor({n, n});
  return function(
      {type, type}, type,
      fmt::format(
          R"({1}%r = "stablehlo.scatter"(%x, %at, %y) {2} {{scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1], inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}} : ({0}, {3}, {0}) -> {0})",
          type, row_numbers(n), kAdd, tensor({n, 1}, "i32")));
}

std::string product(std::string_view element, std::string_view sum, int n) {
  const std::string type = tensor({n, n}, element);
  const std::string result = tensor({n, n}, sum);
  return function(
      {type, type}, result,
      fmt::format("%r = stablehlo.dot_general %x, %y, contracting_dims = [1] x [0] : ({0}, {0}) -> {1}", type, result));
}

// Its factors are float16 values, which TF32 holds exactly.
std::string tf32_product(int n) {
  const std::string narrow = tensor({n, n}, "f16");
  const std::string wide = tensor({n, n});
  return function({narrow, narrow}, wide,
                  fmt::format(R"(%a = stablehlo.convert %x : ({0}) -> {1}
%b = stablehlo.convert %y : ({0}) -> {1}
%u, %v = stablehlo.optimization_barrier %a, %b : {1}, {1}
%r = stablehlo.dot_general %u, %v, contracting_dims = [1] x [0], precision = [HIGH, HIGH] : ({1}, {1}) -> {1})",
                              narrow, wide));
}

std::string convolution(std::string_view element, bool is_depthwise, int channels) {
  const std::string image = tensor({channels / 8, channels, 28, 28}, element);
  const std::string taps = tensor({channels, is_depthwise ? 1 : channels, 3, 3}, element);
  return function(
      {image, taps}, image,
      fmt::format(
          "%r = stablehlo.convolution(%x, %y) dim_numbers = [b, f, 0, 1]x[o, i, 0, 1]->[b, f, 0, 1], window = {{pad = "
          "[[1, 1], [1, 1]]}} {{batch_group_count = 1 : i64, feature_group_count = {2} : i64}} : ({0}, {1}) -> {0}",
          image, taps, is_depthwise ? channels : 1));
}

std::string weight_gradient(int channels) {
  const std::string image = tensor({channels / 8, channels, 28, 28});
  const std::string taps = tensor({channels, channels, 3, 3});
  return function(
      {image, image}, taps,
      fmt::format(
          "%r = stablehlo.convolution(%x, %y) dim_numbers = [f, b, 0, 1]x[i, o, 0, 1]->[f, b, 0, 1], window = {{pad = "
          "[[1, 1], [1, 1]]}} {{batch_group_count = 1 : i64, feature_group_count = 1 : i64}} : ({0}, {0}) -> {1}",
          image, taps));
}

std::string attention(int length) {
  const int heads = length / 256;
  const std::string type = tensor({heads, length, length / 64});
  const std::string scores = tensor({heads, length, length});
  return function(
      {type, type}, type,
      fmt::format(
          R"(%s = stablehlo.dot_general %x, %y, batching_dims = [0] x [0], contracting_dims = [2] x [2] : ({0}, {0}) -> {1}
{2}%r = stablehlo.dot_general %p, %y, batching_dims = [0] x [0], contracting_dims = [2] x [1] : ({1}, {0}) -> {0})",
          type, scores, softmax(heads, length, length)));
}

}  // namespace

std::vector<CheckProgram> check_programs() {
  std::vector<CheckProgram> all;
  const auto add = [&](const char* name, int small, int large, const std::function<std::string(int)>& write) {
    all.push_back({name, write(small), write(large)});
  };
  add("elementwise", 203, 4096, elementwise);
  add("transpose", 203, 4096, transpose);
  add("row sums", 203, 4096, std::bind_front(sums, 1));
  add("column sums", 203, 4096, std::bind_front(sums, 0));
  add("softmax", 203, 4096, row_softmax);
  add("scan", 150, 4096, scan);
  add("sort", 100, 4096, sort);
  add("gather", 203, 4096, gather);
  add("scatter", 203, 4096, scatter);
  add("float32 product", 100, 2048, std::bind_front(product, "f32", "f32"));
  add("TF32 product", 100, 2048, tf32_product);
  add("float16 product", 100, 2048, std::bind_front(product, "f16", "f32"));
  add("bfloat16 product", 100, 2048, std::bind_front(product, "bf16", "f32"));
  add("int8 product", 100, 2048, std::bind_front(product, "i8", "i32"));
  add("float32 convolution", 12, 192, std::bind_front(convolution, "f32", false));
  add("float16 convolution", 12, 192, std::bind_front(convolution, "f16", false));
  add("depthwise convolution", 24, 384, std::bind_front(convolution, "f32", true));
  add("weight gradient", 12, 192, weight_gradient);
  add("attention", 260, 4096, attention);
  return all;
}

std::string closeness_program(const TensorType& flat) {
  const int count = static_cast<int>(flat.shape[0]);
  const std::string wide = tensor({count});
  return fmt::format(R"(func.func @main(%x: {0}, %y: {0}) -> tensor<i1> {{
%zero = stablehlo.constant dense<0.0> : tensor<f32>
%a = stablehlo.convert %x : ({0}) -> {1}
%b = stablehlo.convert %y : ({0}) -> {1}
%gap = stablehlo.subtract %a, %b : {1}
%gaps = stablehlo.abs %gap : {1}
%sizes = stablehlo.abs %b : {1}
%error = {2}%size = {3}%share = stablehlo.constant dense<0.01> : tensor<f32>
%allowed = stablehlo.multiply %size, %share : tensor<f32>
%r = stablehlo.compare LE, %error, %allowed : (tensor<f32>, tensor<f32>) -> tensor<i1>
return %r : tensor<i1>
}})",
                     tensor({count}, short_name(flat.element)), wide,
                     reduce("%gaps", "maximum", 0, wide, "tensor<f32>"),
                     reduce("%sizes", "maximum", 0, wide, "tensor<f32>"));
}

}  // namespace steppe::cli
