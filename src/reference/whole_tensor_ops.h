// The ops that are not built from elementwise ones. Each works out a value and its bounds at once.
#pragma once

#include <complex>
#include <span>
#include <vector>

#include "reference/interval.h"
#include "reference/tensor.h"
#include "stablehlo/op_list.h"

namespace steppe::reference {

// What the op gives for the middles of its operands' intervals, and what a correct implementation may give.
struct Estimate {
  Scalar value;
  Interval bounds;
};

// Here a complex element is its two parts, one after the other.
using Estimates = std::vector<Estimate>;
using PartBounds = Tensor<Interval>;

bool is_whole_tensor_op(const stablehlo::Op& op);

// Gives an entry for each result. `result` is the type of the last.
std::vector<Estimates> estimate_results(const stablehlo::Op& op, std::span<const PartBounds> operands,
                                        const TensorType& result);

Estimates fft(const stablehlo::Op& op, const PartBounds& operand, const TensorType& result);

// The other triangle is zero, and a matrix that is not positive definite gives NaN throughout.
Estimates cholesky(const stablehlo::Op& op, const PartBounds& operand);
Estimates triangular_solve(const stablehlo::Op& op, const PartBounds& a, const PartBounds& b);

// Gives the new state and the output, with the same bits as XLA. The default algorithm is Philox.
std::vector<Estimates> rng_bit_generator(const stablehlo::Op& op, const PartBounds& state, const TensorType& output);

// Only the range of a uniform distribution is checked.
Estimates rng(const stablehlo::Op& op, const Interval& a, const Interval& b, const TensorType& result);

// A real or complex element, as a centre and a distance that it stays within. That is infinite if it is not finite.
struct Disc {
  std::complex<long double> center;
  long double radius = 0;
};

std::vector<Disc> discs_of(const PartBounds& tensor);
Estimates estimates_of(ElementType type, std::span<const Disc> discs);

}  // namespace steppe::reference
