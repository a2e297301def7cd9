// Reshapes, also of sizes that vary. No index is ever divided by such a size.
#pragma once

#include "ops/builder.h"

namespace steppe::ops {

// For each dimension of a program's value, the sizes of those that stand for it in its tensor.
using Factors = std::vector<std::vector<Expr>>;

// A view, unless it merges a dimension whose size varies into an outer one. Needs: equal counts.
TensorId reshape(const Builder& builder, const Type& result, TensorId operand);

// Keeps such dimensions apart as far as it can, so that a reshape to these is a view.
Factors factors_for_view(Sizes from, Sizes to);

}  // namespace steppe::ops
