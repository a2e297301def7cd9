#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "reference/evaluate.h"

namespace steppe::test {
namespace {

using enum ElementType;

TensorType ints(Shape shape) { return {kInt32, std::move(shape)}; }
Constant matrix() { return {ints({2, 3}), "[[1, 2, 3], [4, 5, 6]]"}; }

TEST(Movement, CopiesTheRightElements) {
  EXPECT_EQ(evaluate_op("iota", {}, {kBFloat16, {2, 3}}, "iota_dimension = 1"), "0 1 2 0 1 2");
  EXPECT_EQ(evaluate_op("iota", {}, ints({2, 3}), "iota_dimension = 0"), "0 0 0 1 1 1");
  EXPECT_EQ(evaluate_op("reshape", {matrix()}, ints({3, 2})), "1 2 3 4 5 6");
  EXPECT_EQ(evaluate_op("transpose", {{ints({2, 1, 3}), "[[[1, 2, 3]], [[4, 5, 6]]]"}}, ints({1, 3, 2}),
                        "permutation = array<i64: 1, 2, 0>"),
            "1 4 2 5 3 6");
  EXPECT_EQ(evaluate_op("reverse", {matrix()}, ints({2, 3}), "dimensions = array<i64: 1>"), "3 2 1 6 5 4");
  EXPECT_EQ(evaluate_op("slice", {matrix()}, ints({1, 2}),
                        "start_indices = array<i64: 1, 0>, limit_indices = array<i64: 2, 3>, "
                        "strides = array<i64: 1, 2>"),
            "4 6");
  EXPECT_EQ(evaluate_op("broadcast_in_dim", {{ints({1, 2}), "[[7, 8]]"}}, ints({2, 2, 2}),
                        "broadcast_dimensions = array<i64: 2, 1>"),
            "7 7 8 8 7 7 8 8");
  EXPECT_EQ(
      evaluate_op("concatenate", {{ints({2, 1}), "9"}, {ints({2, 0}), ""}, matrix()}, ints({2, 4}), "dimension = 1"),
      "9 1 2 3 9 4 5 6");
}

TEST(Movement, NegativePaddingCutsAfterInteriorPadding) {
  EXPECT_EQ(evaluate_op("pad", {matrix(), {ints({}), "9"}}, ints({2, 5}),
                        "edge_padding_low = array<i64: 1, -1>, edge_padding_high = array<i64: -1, 1>, "
                        "interior_padding = array<i64: 0, 1>"),
            "9 9 9 9 9 9 2 9 3 9");
}

TEST(Movement, SelectAndClampTakeScalars) {
  EXPECT_EQ(evaluate_op("select", {{{kBool, {}}, "false"}, {ints({2, 3}), "0"}, matrix()}, ints({2, 3})),
            "1 2 3 4 5 6");
  EXPECT_EQ(evaluate_op("select", {{{kBool, {2}}, "[true, false]"}, {ints({2}), "1"}, {ints({2}), "2"}}, ints({2})),
            "1 2");
  EXPECT_EQ(evaluate_op("clamp", {{ints({}), "2"}, matrix(), {ints({}), "4"}}, ints({2, 3})), "2 2 3 4 4 4");
}

std::string reduce(std::string_view combiner, const Constant& input, std::string_view init, const Shape& dimensions,
                   const TensorType& result) {
  FunctionText region("r");
  const TensorType scalar = {result.element, {}};
  const Value combined = region.op(combiner, {region.argument(scalar), region.argument(scalar)}, scalar);
  FunctionText text;
  const Values operands = {text.constant(input.type, input.literal), text.constant({input.type.element, {}}, init)};
  return evaluate(text.as_function(
      "main", text.op_with_results("reduce", operands, {result}, array_attribute("dimensions", dimensions),
                                   region.as_region({combined}))));
}

TEST(Reduce, AppliesTheInitValueOnce) {
  EXPECT_EQ(reduce("add", matrix(), "100", {0}, ints({3})), "105 107 109");
  EXPECT_EQ(reduce("multiply", matrix(), "2", {1, 0}, ints({})), "1440");
  EXPECT_EQ(reduce("maximum", matrix(), "5", {}, ints({2, 3})), "5 5 5 5 5 6");
  EXPECT_EQ(reduce("add", {ints({2, 0}), ""}, "7", {1}, ints({2})), "7 7");
  EXPECT_EQ(reduce("add", {ints({2, 0}), ""}, "7", {0}, ints({0})), "");
}

TEST(Reduce, FoldsFromTheLeft) { EXPECT_EQ(reduce("subtract", matrix(), "0", {1}, ints({2})), "-6 -15"); }

TEST(Reduce, FloatSumsAndProductsRoundOnce) {
  EXPECT_EQ(reduce("add", {{kBFloat16, {1024}}, "1.0"}, "0.0", {0}, {kBFloat16, {}}), "1024");
  EXPECT_EQ(reduce("multiply", {{kFloat16, {3}}, "[512.0, 512.0, 0.125]"}, "1.0", {0}, {kFloat16, {}}), "32768");
}

TEST(Reduce, WidensItsInputs) { EXPECT_EQ(reduce("add", {{kInt8, {3}}, "100"}, "1", {0}, ints({})), "301"); }

TEST(Reduce, TakesSeveralInputsAndOuterValues) {
  EXPECT_EQ(evaluate(R"(
    func.func @main() -> (tensor<f32>, tensor<i32>) {
      %x = stablehlo.constant dense<[1.0, 7.0, 3.0]> : tensor<3xf32>
      %i = stablehlo.iota dim = 0 : tensor<3xi32>
      %zero = stablehlo.constant dense<0.0> : tensor<f32>
      %none = stablehlo.constant dense<-1> : tensor<i32>
      %ten = stablehlo.constant dense<10> : tensor<i32>
      %r:2 = "stablehlo.reduce"(%x, %i, %zero, %none) ({
      ^bb0(%a: tensor<f32>, %ai: tensor<i32>, %b: tensor<f32>, %bi: tensor<i32>):
        %keep = stablehlo.compare GE, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
        %value = stablehlo.maximum %a, %b : tensor<f32>
        %moved = stablehlo.add %bi, %ten : tensor<i32>
        %index = stablehlo.select %keep, %ai, %moved : tensor<i1>, tensor<i32>
        stablehlo.return %value, %index : tensor<f32>, tensor<i32>
      }) {dimensions = array<i64: 0>}
        : (tensor<3xf32>, tensor<3xi32>, tensor<f32>, tensor<i32>) -> (tensor<f32>, tensor<i32>)
      return %r#0, %r#1 : tensor<f32>, tensor<i32>
    })"),
            "7; 11");
}

TEST(Call, PassesValuesBothWays) {
  EXPECT_EQ(evaluate(R"(
    func.func @main() -> (tensor<i32>, tensor<i32>, tensor<i32>) {
      %x = stablehlo.constant dense<3> : tensor<i32>
      %a:2 = call @square(%x) : (tensor<i32>) -> (tensor<i32>, tensor<i32>)
      %y = stablehlo.optimization_barrier %a#1 : tensor<i32>
      %b:2 = call @square(%y) : (tensor<i32>) -> (tensor<i32>, tensor<i32>)
      return %a#0, %b#1, %a#0 : tensor<i32>, tensor<i32>, tensor<i32>
    }
    func.func private @square(%x: tensor<i32>) -> (tensor<i32>, tensor<i32>) {
      %y = stablehlo.multiply %x, %x : tensor<i32>
      return %x, %y : tensor<i32>, tensor<i32>
    })"),
            "3; 81; 3");
}

std::string dot(const Constant& lhs, const Constant& rhs, const TensorType& result, std::string_view numbers) {
  return evaluate_op("dot_general", {lhs, rhs}, result,
                     fmt::format("dot_dimension_numbers = #stablehlo.dot<{}>", numbers));
}

constexpr std::string_view kInner = "lhs_contracting_dimensions = [0], rhs_contracting_dimensions = [0]";

TEST(Dot, OrdersBatchThenLeftThenRight) {
  EXPECT_EQ(dot(matrix(), {ints({2, 2}), "[[1, 10], [0, 100]]"}, ints({3, 2}), kInner), "1 410 2 520 3 630");
  EXPECT_EQ(dot(matrix(), {ints({3}), "[1, 10, 100]"}, ints({3, 2}),
                "lhs_batching_dimensions = [1], rhs_batching_dimensions = [0]"),
            "1 4 20 50 300 600");
  EXPECT_EQ(dot({ints({0, 2}), ""}, {ints({0}), ""}, ints({2}), kInner), "0 0");
}

TEST(Dot, AccumulatesByResultType) {
  const Constant hundreds = {{kInt8, {2}}, "100"};
  EXPECT_EQ(dot(hundreds, hundreds, {kInt8, {}}, kInner), "32");
  EXPECT_EQ(dot(hundreds, hundreds, ints({}), kInner), "20000");
  const Constant ones = {{kBFloat16, {1024}}, "1.0"};
  EXPECT_EQ(dot(ones, ones, {kBFloat16, {}}, kInner), "1024");
  EXPECT_EQ(dot({{kBool, {2, 2}}, "[[true, false], [true, false]]"}, {{kBool, {2}}, "true"}, {kBool, {2}}, kInner),
            "true false");
}

struct Groups {
  int batch = 1, feature = 1;
};

std::string convolve(const Constant& lhs, const Constant& rhs, const TensorType& result, std::string_view layouts,
                     std::string_view window, Groups groups = {}) {
  return evaluate_op(
      "convolution", {lhs, rhs}, result,
      fmt::format("dimension_numbers = #stablehlo.conv<{}>, batch_group_count = {}, feature_group_count = {}{}{}",
                  layouts, groups.batch, groups.feature, window.empty() ? "" : ", ", window));
}

constexpr std::string_view kOneDimension = "[b, f, 0]x[o, i, 0]->[b, f, 0]";

// With these weights, each digit of an output is the input that one tap read.
std::string read_windows(int64_t outputs, std::string_view window) {
  return convolve({ints({1, 1, 5}), "[[[1, 2, 3, 4, 5]]]"}, {ints({1, 1, 2}), "[[[10, 1]]]"}, ints({1, 1, outputs}),
                  kOneDimension, window);
}

TEST(Convolution, WindowAttributes) {
  EXPECT_EQ(read_windows(4, ""), "12 23 34 45");
  EXPECT_EQ(read_windows(2, "window_strides = array<i64: 2>"), "12 34");
  EXPECT_EQ(read_windows(4, "padding = dense<[[-2, 2]]> : tensor<1x2xi64>"), "34 45 50 0");
  EXPECT_EQ(read_windows(8, "lhs_dilation = array<i64: 2>"), "10 2 20 3 30 4 40 5");
  EXPECT_EQ(read_windows(2, "rhs_dilation = array<i64: 3>"), "14 25");
  EXPECT_EQ(read_windows(0, "rhs_dilation = array<i64: 7>"), "");
  EXPECT_EQ(read_windows(4, "window_reversal = array<i1: true>"), "21 32 43 54");
  EXPECT_EQ(read_windows(3,
                         "window_strides = array<i64: 3>, lhs_dilation = array<i64: 2>, rhs_dilation = array<i64: 4>, "
                         "padding = dense<[[2, 0]]> : tensor<1x2xi64>"),
            "2 0 35");
}

TEST(Convolution, Groups) {
  constexpr std::string_view kLayouts = "[b, f]x[o, i]->[b, f]";
  const Constant weights = {ints({4, 1}), "[[1], [10], [100], [1000]]"};
  EXPECT_EQ(convolve({ints({1, 2}), "[[2, 3]]"}, weights, ints({1, 4}), kLayouts, "", {.feature = 2}), "2 20 300 3000");
  EXPECT_EQ(convolve({ints({4, 1}), "[[1], [2], [3], [4]]"}, weights, ints({2, 4}), kLayouts, "", {.batch = 2}),
            "1 10 300 3000 2 20 400 4000");
}

TEST(Convolution, DimensionOrders) {
  EXPECT_EQ(convolve({ints({2, 1, 3, 1}), "[[[[1], [2], [3]]], [[[4], [5], [6]]]]"},
                     {ints({1, 2, 1, 1}), "[[[[10]], [[1]]]]"}, ints({2, 2, 1, 1}),
                     "[0, f, 1, b]x[i, 1, o, 0]->[1, 0, b, f]", ""),
            "12 45 23 56");
}

TEST(Convolution, SkipsInsertedZeros) {
  EXPECT_EQ(convolve({{kFloat32, {1, 1, 1}}, "2.0"}, {{kFloat32, {1, 1, 2}}, "[[[0x7F800000, 3.0]]]"},
                     {kFloat32, {1, 1, 1}}, kOneDimension, "padding = dense<[[1, 0]]> : tensor<1x2xi64>"),
            "6");
}

TEST(Interpreter, RefusesWrongArguments) {
  const stablehlo::Module module =
      stablehlo::read_module("func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> { return %x : tensor<2xf32> }");
  const auto refusal = [](const char* text) { return testing::ThrowsMessage<InputError>(testing::HasSubstr(text)); };
  const std::vector<float> data(4);
  const auto run = [&](const ArrayView& view) { reference::interpret(module, {&view, 1}); };
  EXPECT_THAT([&] { reference::interpret(module, {}); }, refusal("got 0 arguments, expected 1"));
  EXPECT_THAT([&] { run({data.data(), ints({2})}); }, refusal("argument 0: got int32[2], expected float32[2]"));
  EXPECT_THAT([&] { run({data.data(), {kFloat32, {2}}, {8}}); }, refusal("argument 0: got strided data"));
}

}  // namespace
}  // namespace steppe::test
