// Small programs for the reader's tests.
#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

#include "stablehlo/read.h"

namespace steppe::stablehlo {

// A function that ends with `ops`, which start at 2:1.
inline std::string with_arguments(std::string_view arguments, std::string_view ops) {
  return fmt::format("func.func @main({}) {{\n{}\nreturn\n}}\n", arguments, ops);
}

// Empty if the source is accepted.
inline std::string error_of(std::string_view source) {
  try {
    read_module(source);
    return "";
  } catch (const InputError& error) {
    return error.what();
  }
}

inline std::string repeated(std::string_view text, int count) {
  std::string result;
  for (int i = 0; i < count; ++i) result += text;
  return result;
}

// One program in both forms, with each kind of syntax.
inline constexpr std::string_view kPrettyProgram = R"mlir(#loc1 = loc("x")
module @jit_f attributes {mhlo.num_partitions = 1 : i32, jax.uses_shape_polymorphism = false} {
  sdy.mesh @mesh = <["a"=1]> loc(#loc1)
  func.func public @main(%x: tensor<2x4x5xf32> {mhlo.sharding = "{replicated}"} loc("x}\""), %w: tensor<6x2x3xf32>)
      -> (tensor<2xi32> {jax.result_info = "result[0]"}) {
    %0 = stablehlo.convolution(%x, %w) dim_numbers = [b, f, 0]x[o, i, 0]->[b, 0, f], window = {stride = [2], pad = [[-1, 3]], lhs_dilate = [2], rhs_dilate = [3], reverse = [true]} {batch_group_count = 1 : i64, feature_group_count = 2 : i64, precision_config = [#stablehlo<precision HIGH>, #stablehlo<precision DEFAULT>]} : (tensor<2x4x5xf32>, tensor<6x2x3xf32>) -> tensor<2x3x6xf32> loc(#loc2)
    %1 = stablehlo.dot_general %0, %0, batching_dims = [0] x [0], contracting_dims = [2] x [2], algorithm = <lhs_precision_type = bf16, rhs_precision_type = bf16, accumulation_type = f32, lhs_component_count = 1, rhs_component_count = 1, num_primitive_operations = 3, allow_imprecise_accumulation = false> : (tensor<2x3x6xf32>, tensor<2x3x6xf32>) -> tensor<2x3x3xf32>
    %2 = stablehlo.slice %1 [0:2, 1:2, 0:3:2] : (tensor<2x3x3xf32>) -> tensor<2x1x2xf32>  // a comment (
    %3 = stablehlo.reshape %2 : (tensor<2x1x2xf32>) -> tensor<2x2xf32>
    %4 = stablehlo.transpose %3, dims = [1, 0] : (tensor<2x2xf32>) -> tensor<2x2xf32>
    %5 = stablehlo.reverse %4, dims = [1] : tensor<2x2xf32>
    %cst = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %6 = stablehlo.pad %5, %cst, low = [0, -1], high = [0, 1], interior = [0, 1] : (tensor<2x2xf32>, tensor<f32>) -> tensor<2x3xf32>
    %cst_0 = stablehlo.constant dense<[1.5, -2.0e-1]> : tensor<2xf32>
    %7 = stablehlo.broadcast_in_dim %cst_0, dims = [0] : (tensor<2xf32>) -> tensor<2x1xf32>
    %8 = stablehlo.concatenate %6, %7, dim = 1 : (tensor<2x3xf32>, tensor<2x1xf32>) -> tensor<2x4xf32>
    %9 = stablehlo.reduce_precision %8, format = e5m10 : tensor<2x4xf32>
    %10 = chlo.next_after %9, %8 : tensor<2x4xf32>, tensor<2x4xf32> -> tensor<2x4xf32>
    %11:2 = stablehlo.optimization_barrier %10, %cst : tensor<2x4xf32>, tensor<f32>
    %12 = stablehlo.reduce(%11#0 init: %11#1) applies stablehlo.maximum across dimensions = [0] : (tensor<2x4xf32>, tensor<f32>) -> tensor<4xf32>
    %13 = call @"<argmax>"(%11#0, %11#1) : (tensor<2x4xf32>, tensor<f32>) -> tensor<2xi32>
    return %13 : tensor<2xi32> loc(#loc2)
  } loc(#loc1)
  func.func private @"<argmax>"(%x: tensor<2x4xf32>, %lowest: tensor<f32>) -> tensor<2xi32> {
    %0 = stablehlo.iota dim = 1 : tensor<2x4xi32>
    %c = stablehlo.constant dense<"0x07000000"> : tensor<i32>
    %value, %index = stablehlo.reduce(%x init: %lowest), (%0 init: %c) across dimensions = [1] : (tensor<2x4xf32>, tensor<2x4xi32>, tensor<f32>, tensor<i32>) -> (tensor<2xf32>, tensor<2xi32>)
     reducer(%a: tensor<f32> loc(unknown), %b: tensor<f32>) (%i: tensor<i32>, %j: tensor<i32>)  {
      %1 = stablehlo.compare  GT, %a, %b,  TOTALORDER : (tensor<f32>, tensor<f32>) -> tensor<i1>
      %2 = stablehlo.clamp %lowest, %a, %b : tensor<f32>
      %3 = stablehlo.select %1, %i, %j : tensor<i1>, tensor<i32>
      stablehlo.return %2, %3 : tensor<f32>, tensor<i32>
    } loc(callsite(#loc1 at #loc2))
    return %index : tensor<2xi32>
  }
} loc(#loc1)
#loc2 = loc("model.py":4:6 to :68)
)mlir";

inline constexpr std::string_view kGenericProgram = R"mlir("builtin.module"() <{sym_name = "jit_f"}> ({
  "sdy.mesh"() <{mesh = #sdy.mesh<["a"=1]>, sym_name = "mesh"}> : () -> ()
  "func.func"() <{arg_attrs = [{mhlo.sharding = "{replicated}"}, {}], function_type = (tensor<2x4x5xf32>, tensor<6x2x3xf32>) -> tensor<2xi32>, sym_name = "main", sym_visibility = "public"}> ({
  ^bb0(%x: tensor<2x4x5xf32> loc("x"), %w: tensor<6x2x3xf32>):
    %0 = "stablehlo.convolution"(%x, %w) <{dimension_numbers = #stablehlo.conv<[b, f, 0]x[o, i, 0]->[b, 0, f]>, feature_group_count = 2 : i64, lhs_dilation = array<i64: 2>, padding = dense<[[-1, 3]]> : tensor<1x2xi64>, precision_config = [#stablehlo<precision HIGH>, #stablehlo<precision DEFAULT>], rhs_dilation = dense<3> : tensor<1xi64>, window_reversal = array<i1: true>, window_strides = array<i64: 2>}> : (tensor<2x4x5xf32>, tensor<6x2x3xf32>) -> tensor<2x3x6xf32>
    %1 = "stablehlo.dot_general"(%0, %0) <{algorithm = #stablehlo.dot_algorithm<lhs_precision_type = bf16, rhs_precision_type = bf16, accumulation_type = f32, lhs_component_count = 1, rhs_component_count = 1, num_primitive_operations = 3, allow_imprecise_accumulation = false>, dot_dimension_numbers = #stablehlo.dot<lhs_batching_dimensions = [0], rhs_batching_dimensions = [0], lhs_contracting_dimensions = [2], rhs_contracting_dimensions = [2]>}> : (tensor<2x3x6xf32>, tensor<2x3x6xf32>) -> tensor<2x3x3xf32>
    %2 = "stablehlo.slice"(%1) {limit_indices = array<i64: 2, 2, 3>, start_indices = array<i64: 0, 1, 0>, strides = array<i64: 1, 1, 2>} : (tensor<2x3x3xf32>) -> tensor<2x1x2xf32>
    %3 = "stablehlo.reshape"(%2) {mhlo.frontend_attributes = {a = "->"}, sdy.unit} : (tensor<2x1x2xf32>) -> tensor<2x2xf32>
    %4 = "stablehlo.transpose"(%3) <{permutation = array<i64: 1, 0>}> : (tensor<2x2xf32>) -> tensor<2x2xf32>
    %5 = "stablehlo.reverse"(%4) <{dimensions = array<i64: 1>}> : (tensor<2x2xf32>) -> tensor<2x2xf32>
    %c0 = "stablehlo.constant"() <{value = dense<0xFF800000> : tensor<f32>}> : () -> tensor<f32>
    %6 = "stablehlo.pad"(%5, %c0) <{edge_padding_high = array<i64: 0, 1>, edge_padding_low = array<i64: 0, -1>, interior_padding = array<i64: 0, 1>}> : (tensor<2x2xf32>, tensor<f32>) -> tensor<2x3xf32>
    %c1 = "stablehlo.constant"() <{value = dense<"0x0000C03FCDCC4CBE"> : tensor<2xf32>}> : () -> tensor<2xf32>
    %7 = "stablehlo.broadcast_in_dim"(%c1) <{broadcast_dimensions = array<i64: 0>}> : (tensor<2xf32>) -> tensor<2x1xf32>
    %8 = "stablehlo.concatenate"(%6, %7) <{dimension = 1 : i64}> : (tensor<2x3xf32>, tensor<2x1xf32>) -> tensor<2x4xf32>
    %9 = "stablehlo.reduce_precision"(%8) <{exponent_bits = 5 : i32, mantissa_bits = 10 : i32}> : (tensor<2x4xf32>) -> tensor<2x4xf32>
    %10 = "chlo.next_after"(%9, %8) : (tensor<2x4xf32>, tensor<2x4xf32>) -> tensor<2x4xf32>
    %11:2 = "stablehlo.optimization_barrier"(%10, %c0) : (tensor<2x4xf32>, tensor<f32>) -> (tensor<2x4xf32>, tensor<f32>)
    %12 = "stablehlo.reduce"(%11#0, %11#1) <{dimensions = array<i64: 0>}> ({
    ^bb0(%a: tensor<f32>, %b: tensor<f32>):
      %12 = "stablehlo.maximum"(%a, %b) : (tensor<f32>, tensor<f32>) -> tensor<f32>
      "stablehlo.return"(%12) : (tensor<f32>) -> ()
    }) : (tensor<2x4xf32>, tensor<f32>) -> tensor<4xf32>
    %13 = "func.call"(%11#0, %11#1) <{callee = @"<argmax>"}> : (tensor<2x4xf32>, tensor<f32>) -> tensor<2xi32>
    "func.return"(%13) : (tensor<2xi32>) -> ()
  }) : () -> ()
  "func.func"() ({
  ^bb0(%x: tensor<2x4xf32>, %lowest: tensor<f32>):
    %0 = "stablehlo.iota"() <{iota_dimension = 1 : i64}> : () -> tensor<2x4xi32>
    %c = "stablehlo.constant"() <{value = dense<7> : tensor<i32>}> : () -> tensor<i32>
    %r:2 = "stablehlo.reduce"(%x, %0, %lowest, %c) ({
    ^bb0(%a: tensor<f32>, %i: tensor<i32>, %b: tensor<f32>, %j: tensor<i32>):
      %1 = "stablehlo.compare"(%a, %b) <{compare_type = #stablehlo<comparison_type TOTALORDER>, comparison_direction = #stablehlo<comparison_direction GT>}> : (tensor<f32>, tensor<f32>) -> tensor<i1>
      %2 = "stablehlo.clamp"(%lowest, %a, %b) : (tensor<f32>, tensor<f32>, tensor<f32>) -> tensor<f32>
      %3 = "stablehlo.select"(%1, %i, %j) : (tensor<i1>, tensor<i32>, tensor<i32>) -> tensor<i32>
      "stablehlo.return"(%2, %3) : (tensor<f32>, tensor<i32>) -> ()
    }) {dimensions = array<i64: 1>} : (tensor<2x4xf32>, tensor<2x4xi32>, tensor<f32>, tensor<i32>) -> (tensor<2xf32>, tensor<2xi32>)
    "func.return"(%r#1) : (tensor<2xi32>) -> ()
  }) {function_type = (tensor<2x4xf32>, tensor<f32>) -> tensor<2xi32>, sym_name = "<argmax>", sym_visibility = "private"} : () -> ()
}) {mhlo.num_partitions = 1 : i32} : () -> ()
)mlir";

}  // namespace steppe::stablehlo
