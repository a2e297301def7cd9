// The specification's constraints, op by op. Each may rely on the counts and element types in its row of the op table.
#pragma once

namespace steppe::stablehlo {

class OpChecker;

// constraints_elementwise.cc
void check_approximation(OpChecker& checker);
void check_bitcast_convert(OpChecker& checker);
void check_clamp(OpChecker& checker);
void check_compare(OpChecker& checker);
void check_complex(OpChecker& checker);
void check_conj(OpChecker& checker);
void check_convert(OpChecker& checker);
void check_elementwise(OpChecker& checker);
void check_part(OpChecker& checker);
void check_fma(OpChecker& checker);
void check_predicate(OpChecker& checker);
void check_reduce_precision(OpChecker& checker);
void check_select(OpChecker& checker);

// constraints_shape.cc
void check_broadcast(OpChecker& checker);
void check_broadcast_in_dim(OpChecker& checker);
void check_concatenate(OpChecker& checker);
void check_constant(OpChecker& checker);
void check_iota(OpChecker& checker);
void check_pad(OpChecker& checker);
void check_reshape(OpChecker& checker);
void check_reverse(OpChecker& checker);
void check_slice(OpChecker& checker);
void check_transpose(OpChecker& checker);

// constraints_contraction.cc
void check_convolution(OpChecker& checker);
void check_dot(OpChecker& checker);
void check_dot_general(OpChecker& checker);

// constraints_indexed.cc
void check_dynamic_slice(OpChecker& checker);
void check_dynamic_update_slice(OpChecker& checker);
void check_gather(OpChecker& checker);
void check_scatter(OpChecker& checker);

// constraints_reduction.cc
void check_map(OpChecker& checker);
void check_reduce(OpChecker& checker);
void check_reduce_window(OpChecker& checker);
void check_select_and_scatter(OpChecker& checker);

// constraints_sort.cc
void check_sort(OpChecker& checker);
void check_top_k(OpChecker& checker);

// constraints_variadic.cc
void check_after_all(OpChecker& checker);
void check_call(OpChecker& checker);
void check_case(OpChecker& checker);
void check_composite(OpChecker& checker);
void check_custom_call(OpChecker& checker);
void check_identity(OpChecker& checker);
void check_if(OpChecker& checker);
void check_optimization_barrier(OpChecker& checker);
void check_while(OpChecker& checker);

// constraints_numerical.cc
void check_cholesky(OpChecker& checker);
void check_fft(OpChecker& checker);
void check_rng(OpChecker& checker);
void check_rng_bit_generator(OpChecker& checker);
void check_triangular_solve(OpChecker& checker);

// constraints_dynamic_shape.cc
void check_dynamic_broadcast_in_dim(OpChecker& checker);
void check_dynamic_conv(OpChecker& checker);
void check_dynamic_gather(OpChecker& checker);
void check_dynamic_iota(OpChecker& checker);
void check_dynamic_pad(OpChecker& checker);
void check_dynamic_reshape(OpChecker& checker);
void check_get_dimension_size(OpChecker& checker);
void check_real_dynamic_slice(OpChecker& checker);

// constraints_collective.cc
void check_collective(OpChecker& checker);
void check_device_id(OpChecker& checker);

// decompose_batch_norm.cc
void decompose_batch_norm_grad(OpChecker& checker);
void decompose_batch_norm_inference(OpChecker& checker);
void decompose_batch_norm_training(OpChecker& checker);

// decompose_chlo.cc
void decompose_broadcasting(OpChecker& checker);
void decompose_constant_like(OpChecker& checker);
void decompose_mulhi(OpChecker& checker);
void decompose_ragged_dot(OpChecker& checker);

}  // namespace steppe::stablehlo
