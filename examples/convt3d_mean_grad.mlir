module @jit_convt3d_mean_grad attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<1x64x64x64x32xbf16>) -> (tensor<64x1x3x3x3xbf16> {jax.result_info = "result"}) {
    %cst = stablehlo.constant dense<9.536740e-07> : tensor<bf16>
    %0 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<bf16>) -> tensor<1x1x128x128x64xbf16>
    %1 = stablehlo.convolution(%arg0, %0) dim_numbers = [f, b, 0, 1, 2]x[i, o, 0, 1, 2]->[b, f, 0, 1, 2], window = {stride = [1, 1, 1], pad = [[1, 2], [1, 2], [1, 2]], lhs_dilate = [2, 2, 2], rhs_dilate = [1, 1, 1], reverse = [false, false, false]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64, precision_config = [#stablehlo<precision DEFAULT>, #stablehlo<precision DEFAULT>]} : (tensor<1x64x64x64x32xbf16>, tensor<1x1x128x128x64xbf16>) -> tensor<64x1x3x3x3xbf16>
    %2 = call @_flip(%1) : (tensor<64x1x3x3x3xbf16>) -> tensor<64x1x3x3x3xbf16>
    return %2 : tensor<64x1x3x3x3xbf16>
  }
  func.func private @_flip(%arg0: tensor<64x1x3x3x3xbf16>) -> tensor<64x1x3x3x3xbf16> {
    %0 = stablehlo.reverse %arg0, dims = [2, 3, 4] : tensor<64x1x3x3x3xbf16>
    return %0 : tensor<64x1x3x3x3xbf16>
  }
}
