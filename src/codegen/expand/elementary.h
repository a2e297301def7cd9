// Branch-free functions of float32 and float64, within 3 ulp everywhere, with or without fused multiply-adds.
#pragma once

#include "codegen/expand/expand.h"
#include "codegen/expand/term.h"

namespace steppe::codegen {

Term exp(Term x, Instructions available);
Term expm1(Term x);
Term logistic(Term x, Instructions available);
Term tanh(Term x);
// These two divide nothing, and share all but their last few instructions.
Term sinh(Term x);
Term cosh(Term x);
Term log(Term x);
// Needs a positive, finite, normal x.
Term log_of_normal(Term x);
Term log1p(Term x);
Term erf(Term x);
// Within 4 ulp.
Term erf_inv(Term x);

}  // namespace steppe::codegen
