// The rewrites, in the order that they run. Each takes `main`, and may leave ops that a later one rewrites.
#pragma once

#include <vector>

#include "stablehlo/op_list.h"

namespace steppe::legalize {

constexpr bool is_tiny(ElementType type) { return is_tiny_integer(type) || is_tiny_float(type); }

// Whether `expand_ops` replaces this op of the function.
bool needs_expansion(const stablehlo::Function& function, const stablehlo::Op& op);

// Gives: the ops that others can express replaced by those, and the functions that `is_inlined` marks inlined.
stablehlo::Function expand_ops(const stablehlo::Module& module, const std::vector<bool>& is_inlined);

// Needs: no calls with complex values. Gives: two real values for each complex one.
stablehlo::Function split_complex(const stablehlo::Function& main);

// Needs: no calls with tiny values. Gives: a byte for each tiny value, and arithmetic in a native type.
stablehlo::Function widen_tiny(const stablehlo::Function& main);

}  // namespace steppe::legalize
