module @jit_per_sample_gradients attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<1x1x2x2xf64>, %arg1: tensor<1x1x1x1xf64>, %arg2: tensor<30000x8x4x4xf64>) -> (tensor<30000x1x1x2x2xf64> {jax.result_info = "result[0]"}, tensor<30000x1x1x1x1xf64> {jax.result_info = "result[1]"}) {
    %0 = stablehlo.broadcast_in_dim %arg2, dims = [0, 1, 3, 4] : (tensor<30000x8x4x4xf64>) -> tensor<30000x8x1x4x4xf64>
    %1 = stablehlo.reshape %0 : (tensor<30000x8x1x4x4xf64>) -> tensor<240000x1x4x4xf64>
    %2 = stablehlo.convolution(%1, %arg0) dim_numbers = [b, f, 0, 1]x[o, i, 0, 1]->[b, f, 0, 1], window = {stride = [1, 1], pad = [[0, 0], [0, 0]], lhs_dilate = [1, 1], rhs_dilate = [1, 1], reverse = [false, false]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64, precision_config = [#stablehlo<precision DEFAULT>, #stablehlo<precision DEFAULT>]} : (tensor<240000x1x4x4xf64>, tensor<1x1x2x2xf64>) -> tensor<240000x1x3x3xf64>
    %3 = stablehlo.reshape %2 : (tensor<240000x1x3x3xf64>) -> tensor<30000x8x1x3x3xf64>
    %4 = stablehlo.broadcast_in_dim %arg1, dims = [1, 2, 3, 4] : (tensor<1x1x1x1xf64>) -> tensor<1x1x1x1x1xf64>
    %5 = stablehlo.broadcast_in_dim %4, dims = [0, 1, 2, 3, 4] : (tensor<1x1x1x1x1xf64>) -> tensor<30000x8x1x3x3xf64>
    %6 = stablehlo.add %3, %5 : tensor<30000x8x1x3x3xf64>
    %7 = chlo.cosh %6 : tensor<30000x8x1x3x3xf64> -> tensor<30000x8x1x3x3xf64>
    %8 = chlo.sinh %6 : tensor<30000x8x1x3x3xf64> -> tensor<30000x8x1x3x3xf64>
    %cst = stablehlo.constant dense<1.000000e+00> : tensor<f64>
    %9 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f64>) -> tensor<8x1x3x3xf64>
    %10 = stablehlo.broadcast_in_dim %9, dims = [1, 2, 3, 4] : (tensor<8x1x3x3xf64>) -> tensor<1x8x1x3x3xf64>
    %11 = stablehlo.broadcast_in_dim %10, dims = [0, 1, 2, 3, 4] : (tensor<1x8x1x3x3xf64>) -> tensor<30000x8x1x3x3xf64>
    %12 = stablehlo.divide %11, %7 : tensor<30000x8x1x3x3xf64>
    %13 = stablehlo.multiply %12, %8 : tensor<30000x8x1x3x3xf64>
    %cst_0 = stablehlo.constant dense<0.000000e+00> : tensor<f64>
    %14 = stablehlo.reduce(%13 init: %cst_0) applies stablehlo.add across dimensions = [1, 3, 4] : (tensor<30000x8x1x3x3xf64>, tensor<f64>) -> tensor<30000x1xf64>
    %15 = stablehlo.reshape %14 : (tensor<30000x1xf64>) -> tensor<30000x1x1x1x1xf64>
    %16 = stablehlo.reshape %0 : (tensor<30000x8x1x4x4xf64>) -> tensor<240000x1x4x4xf64>
    %17 = stablehlo.transpose %13, dims = [1, 0, 2, 3, 4] : (tensor<30000x8x1x3x3xf64>) -> tensor<8x30000x1x3x3xf64>
    %18 = stablehlo.reshape %17 : (tensor<8x30000x1x3x3xf64>) -> tensor<8x30000x3x3xf64>
    %19 = stablehlo.convolution(%16, %18) dim_numbers = [f, b, 0, 1]x[i, o, 0, 1]->[f, b, 0, 1], window = {stride = [1, 1], pad = [[0, 0], [0, 0]], lhs_dilate = [1, 1], rhs_dilate = [1, 1], reverse = [false, false]} {batch_group_count = 1 : i64, feature_group_count = 30000 : i64, precision_config = [#stablehlo<precision DEFAULT>, #stablehlo<precision DEFAULT>]} : (tensor<240000x1x4x4xf64>, tensor<8x30000x3x3xf64>) -> tensor<30000x1x2x2xf64>
    %20 = stablehlo.reshape %19 : (tensor<30000x1x2x2xf64>) -> tensor<30000x1x1x2x2xf64>
    return %20, %15 : tensor<30000x1x1x2x2xf64>, tensor<30000x1x1x1x1xf64>
  }
}
