// Intervals for sums and products whose order is the implementation's choice.
#pragma once

#include <span>

#include "reference/interval.h"
#include "reference/tensor.h"
#include "stablehlo/op_list.h"

namespace steppe::reference {

// These two are for floats.
Interval bound_sum(ElementType type, std::span<const Interval> terms);
Interval bound_product(ElementType type, std::span<const Interval> factors);

// Fills in the elements of a dot_general or a convolution.
void bound_contraction(const stablehlo::Op& op, const Tensor<Interval>& lhs, const Tensor<Interval>& rhs,
                       Tensor<Interval>& result);

}  // namespace steppe::reference
