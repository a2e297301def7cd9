#include <gtest/gtest.h>

#include "reference/evaluate.h"

namespace steppe::test {
namespace {

constexpr std::string_view kMatrix = "%m = stablehlo.constant dense<[[1, 2, 3], [4, 5, 6]]> : tensor<2x3xi32>\n";

std::string on_matrix(std::string_view ops, std::string_view type) {
  return evaluate_result(std::string(kMatrix) + std::string(ops), type);
}

std::string region(std::string_view op) {
  return fmt::format(
      "{{ ^bb0(%a: tensor<i32>, %b: tensor<i32>): %c = stablehlo.{} %a, %b : tensor<i32>\n"
      "stablehlo.return %c : tensor<i32> }}",
      op);
}

TEST(Indexed, GatherClampsAndFollowsTheBatch) {
  EXPECT_EQ(on_matrix(R"(%i = stablehlo.constant dense<[9, -1]> : tensor<2xi8>
      %r = "stablehlo.gather"(%m, %i) {slice_sizes = array<i64: 1, 2>, dimension_numbers = #stablehlo.gather<
          offset_dims = [0], operand_batching_dims = [0], start_indices_batching_dims = [0], start_index_map = [1],
          index_vector_dim = 1>} : (tensor<2x3xi32>, tensor<2xi8>) -> tensor<2x2xi32>)",
                      "2x2xi32"),
            "2 4 3 5");
}

TEST(Indexed, ScatterUpdatesInOrderAndDropsWhatIsOutside) {
  EXPECT_EQ(on_matrix(fmt::format(R"(%v = stablehlo.constant dense<100> : tensor<2xi32>
      %i = stablehlo.constant dense<[[0, 1, 0], [2, -1, 0]]> : tensor<2x3xi32>
      %r = "stablehlo.scatter"(%v, %i, %m) ({}) {{scatter_dimension_numbers = #stablehlo.scatter<
          inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 2>}}
          : (tensor<2xi32>, tensor<2x3xi32>, tensor<2x3xi32>) -> tensor<2xi32>)",
                                  region("subtract")),
                      "2xi32"),
            "90 98");
}

TEST(Indexed, DynamicSlicesClampTheirStarts) {
  EXPECT_EQ(on_matrix(R"(%far = stablehlo.constant dense<18446744073709551615> : tensor<ui64>
      %zero = stablehlo.constant dense<0> : tensor<ui64>
      %s = stablehlo.dynamic_slice %m, %far, %zero, sizes = [1, 2] : (tensor<2x3xi32>, tensor<ui64>, tensor<ui64>) -> tensor<1x2xi32>
      %r = stablehlo.dynamic_update_slice %m, %s, %zero, %far
          : (tensor<2x3xi32>, tensor<1x2xi32>, tensor<ui64>, tensor<ui64>) -> tensor<2x3xi32>)",
                      "2x3xi32"),
            "1 4 5 4 5 6");
}

TEST(Windows, PadAndDilate) {
  const auto sums = [](std::string_view attributes, std::string_view type) {
    return on_matrix(fmt::format(R"(%z = stablehlo.constant dense<0> : tensor<i32>
        %r = "stablehlo.reduce_window"(%m, %z) ({}) {{{}}} : (tensor<2x3xi32>, tensor<i32>) -> tensor<{}>)",
                                 region("add"), attributes, type),
                     type);
  };
  EXPECT_EQ(sums("window_dimensions = array<i64: 1, 3>, padding = [[0, 0], [0, 2]]", "2x3xi32"), "6 5 3 15 11 6");
  EXPECT_EQ(sums("window_dimensions = array<i64: 2, 2>, base_dilations = array<i64: 1, 2>, window_dilations = "
                 "array<i64: 1, 3>",
                 "1x2xi32"),
            "5 9");
}

TEST(Windows, SelectAndScatterAddsAtTheChosenElement) {
  EXPECT_EQ(on_matrix(fmt::format(R"(%s = stablehlo.constant dense<[[10, 20, 30]]> : tensor<1x3xi32>
      %z = stablehlo.constant dense<0> : tensor<i32>
      %r = "stablehlo.select_and_scatter"(%m, %s, %z) ({{ ^bb0(%a: tensor<i32>, %b: tensor<i32>):
          %c = stablehlo.compare GE, %a, %b : (tensor<i32>, tensor<i32>) -> tensor<i1>
          stablehlo.return %c : tensor<i1> }}, {}) {{window_dimensions = array<i64: 2, 2>, padding = [[0, 0], [0, 1]]}}
          : (tensor<2x3xi32>, tensor<1x3xi32>, tensor<i32>) -> tensor<2x3xi32>)",
                                  region("add")),
                      "2x3xi32"),
            "0 0 0 0 10 50");
}

TEST(Sorting, IsStable) {
  EXPECT_EQ(on_matrix(R"(%k = stablehlo.constant dense<[[1, 0, 1], [1, 1, 0]]> : tensor<2x3xi32>
      %s, %r = "stablehlo.sort"(%k, %m) ({ ^bb0(%a: tensor<i32>, %b: tensor<i32>, %x: tensor<i32>, %y: tensor<i32>):
          %c = stablehlo.compare LT, %a, %b : (tensor<i32>, tensor<i32>) -> tensor<i1>
          stablehlo.return %c : tensor<i1> }) : (tensor<2x3xi32>, tensor<2x3xi32>) -> (tensor<2x3xi32>, tensor<2x3xi32>))",
                      "2x3xi32"),
            "2 1 3 6 4 5");
  EXPECT_EQ(evaluate_result(R"(%x = stablehlo.constant dense<[-0.0, 2.0, 0.0, 2.0, 0x7FC00000]> : tensor<5xf32>
      %v, %r = chlo.top_k(%x, k = 4) : tensor<5xf32> -> (tensor<4xf32>, tensor<4xi32>))",
                            "4xi32"),
            "4 1 3 2");
}

TEST(Regions, MapAppliesItsRegion) {
  EXPECT_EQ(on_matrix(fmt::format(R"(%r = "stablehlo.map"(%m, %m) ({}) {{dimensions = array<i64: 0, 1>}}
      : (tensor<2x3xi32>, tensor<2x3xi32>) -> tensor<2x3xi32>)",
                                  region("shift_left")),
                      "2x3xi32"),
            "2 8 24 64 160 384");
}

TEST(Regions, LoopsCarryTuples) {
  EXPECT_EQ(evaluate_result(R"(%one = stablehlo.constant dense<1> : tensor<i32>
      %limit = stablehlo.constant dense<50> : tensor<i32>
      %token = stablehlo.create_token : !stablehlo.token
      %start = stablehlo.tuple %one, %one : tuple<tensor<i32>, tensor<i32>>
      %end:2 = stablehlo.while(%k = %token, %t = %start) : !stablehlo.token, tuple<tensor<i32>, tensor<i32>> cond {
        %a = stablehlo.get_tuple_element %t[0] : (tuple<tensor<i32>, tensor<i32>>) -> tensor<i32>
        %c = stablehlo.compare LT, %a, %limit : (tensor<i32>, tensor<i32>) -> tensor<i1>
        stablehlo.return %c : tensor<i1>
      } do {
        %a = stablehlo.get_tuple_element %t[0] : (tuple<tensor<i32>, tensor<i32>>) -> tensor<i32>
        %b = stablehlo.get_tuple_element %t[1] : (tuple<tensor<i32>, tensor<i32>>) -> tensor<i32>
        %sum = stablehlo.add %a, %b : tensor<i32>
        %next = stablehlo.tuple %b, %sum : tuple<tensor<i32>, tensor<i32>>
        %later = stablehlo.after_all %k, %token : !stablehlo.token
        stablehlo.return %later, %next : !stablehlo.token, tuple<tensor<i32>, tensor<i32>>
      }
      %r = stablehlo.get_tuple_element %end#1[1] : (tuple<tensor<i32>, tensor<i32>>) -> tensor<i32>)",
                            "i32"),
            "89");
}

TEST(Regions, AnIndexOutOfRangeTakesTheLastBranch) {
  for (const auto& [index, expected] : {std::pair(0, "0"), {1, "-1"}, {-4, "4"}, {7, "-7"}}) {
    EXPECT_EQ(evaluate_result(fmt::format(R"(%i = stablehlo.constant dense<{}> : tensor<i32>
        %r = "stablehlo.case"(%i) ({{ stablehlo.return %i : tensor<i32> }}, {{
            %n = stablehlo.negate %i : tensor<i32>
            stablehlo.return %n : tensor<i32> }}) : (tensor<i32>) -> tensor<i32>)",
                                          index),
                              "i32"),
              expected);
  }
}

TEST(OneDevice, CollectivesReachOnlyItself) {
  EXPECT_EQ(on_matrix(fmt::format(R"(%r = "stablehlo.all_reduce"(%m) ({}) {{replica_groups = dense<0> : tensor<1x1xi64>,
      use_global_device_ids}} : (tensor<2x3xi32>) -> tensor<2x3xi32>)",
                                  region("add")),
                      "2x3xi32"),
            "1 2 3 4 5 6");
  EXPECT_EQ(on_matrix(R"(%r = "stablehlo.collective_permute"(%m) {source_target_pairs = dense<> : tensor<0x2xi64>}
      : (tensor<2x3xi32>) -> tensor<2x3xi32>)",
                      "2x3xi32"),
            "0 0 0 0 0 0");
  EXPECT_EQ(evaluate_result("%r = stablehlo.replica_id : tensor<ui32>", "ui32"), "0");
}

TEST(Decompositions, ShapesComeFromConstants) {
  EXPECT_EQ(on_matrix("%r = stablehlo.get_dimension_size %m, dim = 1 : (tensor<2x3xi32>) -> tensor<i32>", "i32"), "3");
  EXPECT_EQ(on_matrix(R"(%low = stablehlo.constant dense<[0, -1]> : tensor<2xi8>
      %none = stablehlo.constant dense<0> : tensor<2xindex>
      %z = stablehlo.constant dense<0> : tensor<i32>
      %r = stablehlo.dynamic_pad %m, %z, %low, %none, %none
          : (tensor<2x3xi32>, tensor<i32>, tensor<2xi8>, tensor<2xindex>, tensor<2xindex>) -> tensor<2x2xi32>)",
                      "2x2xi32"),
            "2 3 5 6");
}

TEST(Decompositions, Broadcasting) {
  EXPECT_EQ(on_matrix(R"(%v = stablehlo.constant dense<[10, 20]> : tensor<2xi32>
      %r = chlo.broadcast_subtract %v, %m {broadcast_dimensions = array<i64: 0>} : (tensor<2xi32>, tensor<2x3xi32>) -> tensor<2x3xi32>)",
                      "2x3xi32"),
            "9 8 7 16 15 14");
  EXPECT_EQ(on_matrix(R"(%v = stablehlo.constant dense<[2, 5, 1]> : tensor<3xi32>
      %r = chlo.broadcast_compare %m, %v {comparison_direction = #chlo<comparison_direction GE>}
          : (tensor<2x3xi32>, tensor<3xi32>) -> tensor<2x3xi1>)",
                      "2x3xi1"),
            "false false true true true true");
  EXPECT_EQ(on_matrix(R"(%r = "chlo.constant_like"(%m) {value = 0.5 : bf16} : (tensor<2x3xi32>) -> tensor<2x3xbf16>)",
                      "2x3xbf16"),
            "0.5 0.5 0.5 0.5 0.5 0.5");
}

TEST(Decompositions, HighHalfOfAProduct) {
  const auto high = [](ElementType type, const char* x, const char* y) {
    return evaluate_op("chlo.mulhi", {{{type, {3}}, x}, {{type, {3}}, y}}, {type, {3}});
  };
  EXPECT_EQ(high(ElementType::kInt8, "[-128, -1, 100]", "[-128, 1, -77]"), "64 -1 -31");
  EXPECT_EQ(high(ElementType::kUInt64, "0xFFFFFFFFFFFFFFFF", "[1, 3, 0xFFFFFFFFFFFFFFFF]"), "0 2 18446744073709551614");
}

TEST(Decompositions, RaggedDot) {
  const auto product = [](std::string_view rhs, std::string_view numbers, std::string_view result) {
    return on_matrix(fmt::format(R"(%w = stablehlo.iota dim = 0 : tensor<{0}>
        %g = stablehlo.constant dense<[0, 1, 1]> : tensor<3xi32>
        %r = "chlo.ragged_dot"(%m, %w, %g) {{ragged_dot_dimension_numbers = #chlo.ragged_dot<lhs_contracting_dimensions = [1], {1}>}}
            : (tensor<2x3xi32>, tensor<{0}>, tensor<3xi32>) -> tensor<{2}>)",
                                 rhs, numbers, result),
                     result);
  };
  EXPECT_EQ(
      product("3x3xi32", "rhs_contracting_dimensions = [1], lhs_ragged_dimensions = [0], rhs_group_dimensions = [0]",
              "2xi32"),
      "6 30");
  EXPECT_EQ(product("3xi32", "rhs_contracting_dimensions = [0], lhs_ragged_dimensions = [1]", "3x2xi32"),
            "0 0 0 0 2 5");
}

TEST(Decompositions, BatchNorm) {
  using enum ElementType;
  const Constant x = {{kFloat32, {2, 1}}, "[[1.0], [7.0]]"};
  const auto feature = [](const char* value) { return Constant{{kFloat32, {1}}, value}; };
  const TensorType vector = feature("").type;
  constexpr std::string_view kAttributes = "epsilon = 7.0 : f32, feature_index = 1 : i64";
  EXPECT_EQ(evaluate_op("batch_norm_inference", {x, feature("2.0"), feature("1.0"), feature("3.0"), feature("9.0")},
                        x.type, kAttributes),
            "0 3");
  EXPECT_EQ(evaluate_results("batch_norm_training", {x, feature("2.0"), feature("1.0")}, {x.type, vector, vector},
                             kAttributes),
            "-0.5 2.5; 4; 9");
  EXPECT_EQ(evaluate_results("batch_norm_grad",
                             {x, feature("2.0"), feature("4.0"), feature("9.0"), {x.type, "[[4.0], [0.0]]"}},
                             {x.type, vector, vector}, kAttributes),
            "0.4375 -0.4375; -3; 4");
}

}  // namespace
}  // namespace steppe::test
