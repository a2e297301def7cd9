#pragma once

#include "stablehlo/op_list.h"

namespace steppe::stablehlo {

// Throws SourceError for recursion, for a module past the limits once its calls are inlined, and for a tensor with axes
// in a region that computes on scalars. Needs: attributes with their defaults.
void verify_calls(const Module& module);

}  // namespace steppe::stablehlo
