#include <gmock/gmock.h>

#include "stablehlo/programs.h"

namespace steppe::stablehlo {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::StartsWith;

// One op in the pretty form on the arguments %0, %1 and so on. Types are written as "2x3xf32".
struct Case {
  std::string op;
  std::vector<std::string> operands;
  std::string result;
  std::string error;  // empty for a valid op
  std::string region;

  std::string source() const {
    std::string arguments;
    std::string types;
    for (size_t i = 0; i < operands.size(); ++i) {
      arguments += fmt::format("{}%{}: tensor<{}>", i == 0 ? "" : ", ", i, operands[i]);
      types += fmt::format("{}tensor<{}>", i == 0 ? "" : ", ", operands[i]);
    }
    return with_arguments(arguments, fmt::format("stablehlo.{} : ({}) -> tensor<{}> {}", op, types, result, region)) +
           "func.func private @same(%a: tensor<f32>) -> tensor<f32> { return %a : tensor<f32> }\n"
           "func.func private @wide() { %0 = stablehlo.iota dim = 0 : tensor<2xf32> return }\n";
  }

  Op verified() const { return read_module(source()).main().body.ops[0]; }
};

void expect_verdicts(std::initializer_list<Case> cases) {
  for (const Case& test : cases) {
    SCOPED_TRACE(test.source());
    if (test.error.empty()) {
      EXPECT_EQ(error_of(test.source()), "");
    } else {
      EXPECT_THAT(error_of(test.source()), AllOf(StartsWith("2:"), HasSubstr(test.error)));
    }
  }
}

std::string convolution(std::string_view window, std::string_view attributes = "") {
  return fmt::format("convolution(%0, %1) dim_numbers = [b, f, 0]x[o, i, 0]->[b, f, 0], window = {{{}}} {{{}}}", window,
                     attributes);
}

TEST(Verify, Elementwise) {
  expect_verdicts({
      {"add %0, %1", {"2xi1", "2xi1"}, "2xi1"},
      {"add %0, %1",
       {"2xf32", "3xf32"},
       "2xf32",
       "stablehlo.add: operand 1 has type tensor<3xf32>, expected tensor<2xf32>"},
      {"add %0", {"f32"}, "f32", "got 1 operand, expected 2"},
      {"negate %0", {"f32"}, "f64", "the result has type tensor<f64>, expected tensor<f32>"},
      {"subtract %0, %1", {"i1", "i1"}, "i1", "expected integer, floating-point or complex elements"},
      {"abs %0", {"ui8"}, "ui8", "expected signed integer, floating-point or complex elements"},
      {"sqrt %0", {"i32"}, "i32", "expected floating-point or complex elements"},
      {"not %0", {"f32"}, "f32", "expected boolean or integer elements"},
      {"popcnt %0", {"i1"}, "i1", "expected integer elements"},
      {"is_finite %0", {"2xf16"}, "2xf16", "expected tensor<2xi1>"},
      {"convert %0", {"2xf32"}, "3xi8", "expected tensor<2xi8>"},
      {"bitcast_convert %0", {"2xbf16"}, "2xui16"},
      {"bitcast_convert %0", {"f32"}, "4xi8"},
      {"bitcast_convert %0", {"3x2xi4"}, "3xf8E5M2"},
      {"bitcast_convert %0", {"3xi8"}, "f32", "expected a last axis of size 4"},
      {"bitcast_convert %0", {"f64"}, "complex<f32>", "both or neither to be complex"},
      {"bitcast_convert %0", {"i8"}, "f6E2M3FN", "one width to divide the other"},
      {"bitcast_convert %0", {"i8"}, "i1", "expected tensor<8xi1>"},
      {"abs %0", {"2xcomplex<f64>"}, "2xf64"},
      {"imag %0", {"complex<f32>"}, "complex<f32>", "expected tensor<f32>"},
      {"complex %0, %1", {"f32", "f32"}, "complex<f64>", "expected tensor<complex<f32>>"},
      {"complex %0, %1", {"f16", "f16"}, "complex<f32>", "expected f32 or f64"},
      {"floor %0", {"complex<f32>"}, "complex<f32>", "expected floating-point elements"},
      {"not %0", {"complex<f32>"}, "complex<f32>", "expected boolean or integer elements"},
      {"compare LT, %0, %1, TOTALORDER", {"complex<f32>", "complex<f32>"}, "i1", "expected FLOAT"},
      {"reduce_precision %0, format = e0m3", {"f32"}, "f32", "exponent_bits is 0, expected 1 to"},
      {"log %0 {result_accuracy = #stablehlo.result_accuracy<ulps = 1, mode = "
       "#stablehlo.result_accuracy_mode<TOLERANCE>>}",
       {"f32"},
       "f32",
       "is TOLERANCE, expected DEFAULT or HIGHEST"},
      {"compare LESS, %0, %1", {"f32", "f32"}, "i1", "comparison_direction is LESS"},
      {"compare LT, %0, %1, SIGNED", {"ui8", "ui8"}, "i1", "compare_type is SIGNED, expected UNSIGNED"},
      {"compare LT, %0, %1, SIGNED", {"f32", "f32"}, "i1", "expected FLOAT or TOTALORDER"},
      {"select %0, %1, %2", {"i1", "2xf32", "2xf32"}, "2xf32"},
      {"select %0, %1, %2",
       {"1xi1", "2xf32", "2xf32"},
       "2xf32",
       "operand 0 has type tensor<1xi1>, expected tensor<2xi1>"},
      {"select %0, %1, %2", {"i1", "2xf32", "f32"}, "2xf32", "operand 2"},
      {"clamp %0, %1, %2", {"f32", "2xf32", "2xf32"}, "2xf32"},
      {"clamp %0, %1, %2", {"f32", "2xf32", "f64"}, "2xf32", "operand 2 has type tensor<f64>, expected tensor<f32>"},
  });
}

TEST(Verify, Shapes) {
  expect_verdicts({
      {"iota dim = 0", {}, "f32", "iota_dimension is 0, expected an axis of a tensor of rank 0"},
      {"iota dim = 0", {}, "2xi1", "expected integer, floating-point or complex elements"},
      {"iota", {}, "2xf32", "attribute iota_dimension is missing"},
      {"broadcast_in_dim %0, dims = [2, 0]", {"1x3xf32"}, "3x4x0xf32"},
      {"broadcast_in_dim %0, dims = [0]", {"2xf32"}, "3x2xf32", "axis 0 of the operand has size 2, expected 1 or 3"},
      {"broadcast_in_dim %0, dims = [0, 0]", {"2x2xf32"}, "2x2xf32", "expected distinct axes"},
      {"broadcast_in_dim %0, dims = []", {"2xf32"}, "2xf32", "expected 1 element"},
      {"broadcast %0, sizes = [4]", {"2xf32"}, "2x4xf32", "expected tensor<4x2xf32>"},
      {"transpose %0, dims = [1, 2, 0]", {"2x3x4xf32"}, "4x2x3xf32", "expected tensor<3x4x2xf32>"},
      {"transpose %0, dims = [0]", {"2x3xf32"}, "2xf32", "expected 2 elements"},
      {"reshape %0", {"2x3xf32"}, "5xf32", "has 5 elements, expected 6"},
      {"reshape %0", {"2x3xf32"}, "6xi32", "expected tensor<6xf32>"},
      {"reverse %0, dims = [-1]", {"2xf32"}, "2xf32", "got [-1] for dimensions"},
      {"slice %0 [1:8:3]", {"8xf32"}, "2xf32", "expected tensor<3xf32>"},
      {"slice %0 [1:9]", {"8xf32"}, "8xf32", "axis 0 is sliced 1:9"},
      {"slice %0 [3:2]", {"8xf32"}, "0xf32", "axis 0 is sliced 3:2"},
      {"slice %0 [0:2:0]", {"8xf32"}, "2xf32", "strides is [0]"},
      {"pad %0, %1, low = [-2], high = [1], interior = [2]", {"3xf32", "f32"}, "6xf32"},
      {"pad %0, %1, low = [1], high = [1], interior = [5]", {"0xf32", "f32"}, "2xf32"},
      {"pad %0, %1, low = [-4], high = [0], interior = [0]", {"3xf32", "f32"}, "0xf32", "padded to size -1"},
      {"pad %0, %1, low = [0], high = [0], interior = [-1]", {"3xf32", "f32"}, "1xf32", "interior_padding is [-1]"},
      {"pad %0, %1, low = [0], high = [0], interior = [0]", {"3xf32", "1xf32"}, "3xf32", "operand 1"},
      {"pad %0, %1, low = [-9223372036854775808], high = [-9223372036854775808], interior = [0]",
       {"3xf32", "f32"},
       "3xf32",
       "the padded operand spans"},
      {"concatenate %0, %1, dim = 1", {"2x3xf32", "2x0xf32"}, "2x4xf32", "expected tensor<2x3xf32>"},
      {"concatenate %0, %1, dim = 1", {"2x3xf32", "3x1xf32"}, "2x4xf32", "expected tensor<2x1xf32>"},
      {"concatenate %0, %1, dim = 1", {"2x3xf32", "2xf32"}, "2x4xf32", "operand 1"},
      {"concatenate dim = 0", {}, "0xf32", "got 0 operands"},
  });
}

TEST(Verify, Dot) {
  const std::string product = "dot_general %0, %1, contracting_dims = [1] x [0]";
  expect_verdicts({
      {product, {"2x3xbf16", "3x4xf16"}, "2x4xf32"},
      {product, {"2x3xf32", "3x4xf32"}, "2x4xi32", "expected floating-point or complex elements"},
      {product, {"2x3xf32", "3x4xf32"}, "4x2xf32", "expected tensor<2x4xf32>"},
      {product, {"2x3xf32", "4x4xf32"}, "2x4xf32", "the rhs contracting dimensions have sizes [4], expected [3]"},
      {product, {"2xf32", "2xf32"}, "f32", "got [1] for the lhs batching and contracting dimensions"},
      {product + ", batching_dims = [0] x []", {"2x3xf32", "3x2xf32"}, "2xf32", "have sizes [], expected [2]"},
      {product + ", batching_dims = [0] x [0]", {"3x3xf32", "3x3xf32"}, "3xf32", "got [0, 0] for the rhs"},
      {product + ", precision = [HIGH]", {"2x3xf32", "3xf32"}, "2xf32", "precision_config has 1 element, expected 2"},
      {product + ", precision = [LOW, LOW]", {"2x3xf32", "3xf32"}, "2xf32", "a precision is LOW"},
      {product + ", algorithm = <lhs_component_count = 0>", {"2x3xf32", "3xf32"}, "2xf32", "lhs_component_count is 0"},
      {"dot %0, %1", {"2x2x2xf32", "2xf32"}, "2x2xf32", "operand 0 has rank 3, expected 1 or 2"},
  });
}

TEST(Verify, Convolution) {
  const std::vector<std::string> operands = {"2x4x5xf32", "6x4x3xf32"};
  expect_verdicts({
      {convolution(""), {"2x4x5xi8", "6x4x3xi8"}, "2x6x3xi32"},
      {convolution("pad = [[-9, 0]]"), operands, "2x6x0xf32"},
      {convolution("rhs_dilate = [3]"), operands, "2x6x0xf32"},
      {convolution("lhs_dilate = [4], pad = [[2, 2]]"), {"2x4x0xf32", "6x4x3xf32"}, "2x6x2xf32"},
      {convolution("", "batch_group_count = 2"), operands, "1x6x3xf32"},
      {"convolution(%0, %1) dim_numbers = [b, f]x[i, o]->[f, b], window = {}", {"2x3xf32", "3x4xf32"}, "4x2xf32"},
      {convolution("stride = [2]"), operands, "2x6x3xf32", "expected tensor<2x6x2xf32>"},
      {convolution("stride = [0]"), operands, "2x6x3xf32", "window_strides is [0]"},
      {convolution("stride = [1, 1]"), operands, "2x6x3xf32", "expected 1 element"},
      {convolution("reverse = [2]"), operands, "2x6x3xf32", "window_reversal is [2]"},
      {convolution("lhs_dilate = [4611686018427387904]"), operands, "2x6x3xf32", "expected elements from 1 to"},
      {convolution("lhs_dilate = [1000000000]"), {"2x4x99999999999xf32", "6x4x3xf32"}, "2x6x3xf32", "input spans"},
      {convolution("rhs_dilate = [1000000000]"), {"2x4x5xf32", "6x4x99999999999xf32"}, "2x6x0xf32", "kernel spans"},
      {convolution("", "feature_group_count = 0"), operands, "2x6x3xf32", "feature_group_count is 0"},
      {convolution("", "feature_group_count = 3"), operands, "2x6x3xf32", "got 4 input features, expected a multiple"},
      {convolution("", "feature_group_count = 4"), operands, "2x6x3xf32", "got 6 output features, expected a multiple"},
      {convolution("", "feature_group_count = 2"), operands, "2x6x3xf32",
       "the kernel has 4 input features, expected 2"},
      {convolution("", "batch_group_count = 3"), operands, "2x6x3xf32", "got 2 batch elements"},
      {convolution("", "batch_group_count = 2, feature_group_count = 2"), operands, "1x6x3xf32", "one of them to be 1"},
      {convolution(""), {"2x4x5xf32", "6x4xf32"}, "2x6x3xf32", "the kernel has rank 2, expected 3"},
      {convolution(""), {"2x4xf32", "6x4xf32"}, "2x6xf32", "input_spatial_dimensions is [2], expected 0 elements"},
      {convolution(""), {"2x4x5xf32", "6x4x3xf16"}, "2x6x3xf32", "operand 1 has type"},
  });
}

TEST(Verify, Reduce) {
  const std::string sum = "reduce(%0 init: %1) applies stablehlo.add across dimensions = [0]";
  const std::string custom = "reduce(%0 init: %1) across dimensions = [0]";
  const auto reducer = [](std::string_view ops) {
    return fmt::format("reducer(%a: tensor<f32>, %b: tensor<f32>) {{ {} stablehlo.return %a : tensor<f32> }}", ops);
  };
  expect_verdicts({
      {sum, {"2x3xf32", "f32"}, "2xf32", "result 0 has type tensor<2xf32>, expected tensor<3xf32>"},
      {sum, {"f32", "f32"}, "f32", "got [0] for dimensions"},
      {sum, {"2xf32", "2xf32"}, "f32", "operand 1 has type tensor<2xf32>, expected tensor<f32>"},
      {sum, {"2xf32", "f32"}, "f16", "expected f32 or a wider type"},
      {sum, {"2xi1", "i1"}, "i32", "expected i1 or a wider type"},
      {"reduce(%0 init: %1) applies stablehlo.and across dimensions = [0]", {"2xf32", "f32"}, "f32", "stablehlo.and: "},
      {"reduce(%0 init: %1) applies stablehlo.abs across dimensions = [0]", {"2xf32", "f32"}, "f32", "got 2 operands"},
      {custom, {"2xbf16", "bf16"}, "f32", "", reducer("%c = func.call @same(%b) : (tensor<f32>) -> tensor<f32>")},
      {custom, {"2xf64", "f64"}, "f64", "reducer argument 0 has type tensor<f32>, expected tensor<f64>", reducer("")},
      {custom, {"2xf32", "f32"}, "f32", "expected rank 0", reducer("stablehlo.abs %0 : tensor<2xf32>")},
  });
  EXPECT_THAT(error_of(Case{custom, {"2xf32", "f32"}, "f32", "", reducer("func.call @wide() : () -> ()")}.source()),
              HasSubstr("stablehlo.iota: unsupported tensor with axes in the region of the op at 2:1"));
}

TEST(Verify, Calls) {
  const std::string composite = R"(composite "my.op" %0 {composite_attributes = {k = 2 : i64}, decomposition = @same})";
  expect_verdicts({
      {composite, {"f64"}, "f32", "operand 0 has type tensor<f64>, expected tensor<f32>"},
      {composite, {"f32"}, "f64", "result 0 has type tensor<f64>, expected tensor<f32>"},
      {R"(composite "my.op" {decomposition = @same})", {}, "f32", "got 0 operands, expected 1"},
      {R"(composite "op" %0 {decomposition = @same})", {"f32"}, "f32", "expected one such as namespace.op"},
      {R"(composite "a.b c" %0 {decomposition = @same})", {"f32"}, "f32", "expected one such as namespace.op"},
      {"optimization_barrier %0", {"f32"}, "f64", "result 0 has type tensor<f64>, expected tensor<f32>"},
  });
  const Op call = Case{composite, {"f32"}, "f32"}.verified();
  EXPECT_EQ(call.name, "call");
  EXPECT_EQ(call.text("callee"), "same");
}

TEST(Verify, Indexed) {
  const auto gather = [](std::string_view numbers, std::string_view sizes) {
    return fmt::format("gather %0, %1 {{dimension_numbers = <{}>, slice_sizes = [{}]}}", numbers, sizes);
  };
  const std::string rows = "offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1";
  expect_verdicts({
      {gather(rows, "1, 3"), {"5x3xf32", "2xi32"}, "2x3xf32"},
      {gather(rows, "1, 4"), {"5x3xf32", "2xi32"}, "2x4xf32", "expected sizes from 0 up to [5, 3]"},
      {gather(rows, "2, 3"), {"5x3xf32", "2xi32"}, "2x3xf32", "expected at most 1 for the collapsed"},
      {gather(rows, "1, 3"), {"5x3xf32", "2x2xi32"}, "2x3xf32", "start_index_map is [0], expected 2 elements"},
      {gather(rows, "1, 3"), {"5x3xf32", "2xf32"}, "2x3xf32", "expected integer elements"},
      {"dynamic_slice %0, %1, sizes = [1, 1]", {"2x2xf32", "i32"}, "1x1xf32", "a start index for each axis"},
      {"dynamic_update_slice %0, %1, %2", {"2xf32", "3xf32", "i32"}, "2xf32", "the shape of the update"},
      {"dynamic_reshape %0, %1", {"2x3xf32", "1xi32"}, "6xf32"},
      {"dynamic_reshape %0, %1", {"2x3xf32", "2xi32"}, "6xf32", "expected 1 integer"},
      {"real_dynamic_slice %0, %1, %2, %3",
       {"2xf32", "1xi32", "1xi32", "1xi32"},
       "1xf32",
       "a constant for start_indices"},
  });
}

TEST(Verify, Numerical) {
  const std::string solve = "triangular_solve %0, %1 {left_side = true, transpose_a = #stablehlo<transpose ADJOINT>}";
  expect_verdicts({
      {"fft %0, type = IRFFT, length = [2, 7]", {"2x4xcomplex<f64>"}, "2x7xf64"},
      {"fft %0, type = RFFT, length = [8]", {"8xf32"}, "4xcomplex<f32>", "expected tensor<5xcomplex<f32>>"},
      {"fft %0, type = FFT, length = [4]", {"8xcomplex<f32>"}, "8xcomplex<f32>", "the sizes of the last 1 to 3 axes"},
      {"fft %0, type = FFT, length = [8]", {"8xf32"}, "8xf32", "expected complex<f32> or complex<f64>"},
      {"cholesky %0, lower = true", {"2x3xf32"}, "2x3xf32", "expected square matrices"},
      {solve, {"4x3x3xf32", "4x3x2xf32"}, "4x3x2xf32"},
      {solve, {"3x3xf32", "2x3xf32"}, "2x3xf32", "operand 1 has type tensor<2x3xf32>, expected tensor<3x3xf32>"},
      {"rng %0, %1, %2, distribution = NORMAL", {"i32", "i32", "1xi64"}, "2xi32", "expected floating-point"},
      {"batch_norm_inference %0, %1, %2, %3, %4 {epsilon = 0.1 : f32, feature_index = 0}",
       {"2x3xf32", "2xf32", "2xf32", "3xf32", "2xf32"},
       "2x3xf32",
       "batch_norm_inference: operand 3"},
  });
}

TEST(Verify, Normalizes) {
  const Op broadcast = Case{"broadcast %0, sizes = [4]", {"2x3xf32"}, "4x2x3xf32"}.verified();
  EXPECT_EQ(broadcast.name, "broadcast_in_dim");
  EXPECT_THAT(broadcast.integers("broadcast_dimensions"), ElementsAre(1, 2));

  const Op dot = Case{"dot %0, %1", {"2x3xf32", "3xf32"}, "2xf32"}.verified();
  EXPECT_EQ(dot.name, "dot_general");
  EXPECT_THAT(dot.integers("lhs_contracting_dimensions"), ElementsAre(1));
  EXPECT_THAT(dot.integers("rhs_batching_dimensions"), IsEmpty());

  const Op slice = Case{"slice %0 [1:8:9223372036854775807]", {"8xf32"}, "1xf32"}.verified();
  EXPECT_THAT(slice.integers("strides"), ElementsAre(8));

  EXPECT_EQ(read_module(with_arguments("", "chlo.constant dense<1> : tensor<i8>")).main().body.ops[0].name, "constant");
}

TEST(Verify, FillsInDefaults) {
  const std::pair<std::string, std::string> orders[] = {{"f16", "FLOAT"}, {"i8", "SIGNED"}, {"i1", "UNSIGNED"}};
  for (const auto& [type, order] : orders) {
    EXPECT_EQ((Case{"compare EQ, %0, %1", {type, type}, "i1"}.verified().text("compare_type")), order);
  }
  const Op op = Case{convolution(""), {"2x4x5xf32", "6x4x3xf32"}, "2x6x3xf32"}.verified();
  for (const char* name : {"window_strides", "lhs_dilation", "rhs_dilation"}) {
    EXPECT_THAT(op.integers(name), ElementsAre(1));
  }
  EXPECT_THAT(op.integers("padding"), ElementsAre(0, 0));
  EXPECT_THAT(op.integers("window_reversal"), ElementsAre(0));
  EXPECT_EQ(op.integer("feature_group_count"), 1);
  EXPECT_EQ(op.integer("batch_group_count"), 1);
  EXPECT_THAT(std::get<std::vector<std::string>>(op.attributes.at("precision_config")),
              ElementsAre("DEFAULT", "DEFAULT"));
}

}  // namespace
}  // namespace steppe::stablehlo
