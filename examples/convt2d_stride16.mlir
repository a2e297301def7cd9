module @jit_convt2d_stride16 attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<1x8x8x128xf32>, %arg1: tensor<32x32x128x32xf32>) -> (tensor<1x144x144x32xf32> {jax.result_info = "result"}) {
    %0 = stablehlo.convolution(%arg0, %arg1) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f], window = {stride = [1, 1], pad = [[31, 31], [31, 31]], lhs_dilate = [16, 16], rhs_dilate = [1, 1], reverse = [false, false]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64, precision_config = [#stablehlo<precision DEFAULT>, #stablehlo<precision DEFAULT>]} : (tensor<1x8x8x128xf32>, tensor<32x32x128x32xf32>) -> tensor<1x144x144x32xf32>
    return %0 : tensor<1x144x144x32xf32>
  }
}
