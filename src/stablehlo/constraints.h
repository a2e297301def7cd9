// The specification's constraints, op by op. Each may rely on the counts and element types in its row of the op table.
#pragma once

namespace steppe::stablehlo {

class OpChecker;
struct Op;

// constraints_elementwise.cc
void check_approximation(OpChecker& checker);
void check_bitcast_convert(OpChecker& checker);
void check_clamp(OpChecker& checker);
void check_compare(OpChecker& checker);
void check_convert(OpChecker& checker);
void check_elementwise(OpChecker& checker);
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
void check_reduce(OpChecker& checker);
void check_reduce_window(OpChecker& checker);
void check_select_and_scatter(OpChecker& checker);

// constraints_sort.cc
void check_sort(OpChecker& checker);
void check_top_k(OpChecker& checker);

// constraints_variadic.cc
void check_call(OpChecker& checker);
void check_case(OpChecker& checker);
void check_composite(OpChecker& checker);
void check_custom_call(OpChecker& checker);
void check_if(OpChecker& checker);
void check_optimization_barrier(OpChecker& checker);
void check_sharding(OpChecker& checker);
void check_while(OpChecker& checker);

// A reader may call this early, so that the error names the target before a type that only the target needs.
void check_custom_call_target(const Op& op);

}  // namespace steppe::stablehlo
