#pragma once

#include "stablehlo/op_list.h"

namespace steppe::stablehlo {

// Needs: what parse_module gives. Checks each op's constraints and the calls, and throws SourceError.
// Gives: attributes with their defaults; broadcast, dot, composite and chlo.constant replaced by broadcast_in_dim,
// dot_general, call and constant; reducers that compute on rank 0 only, in their callees too; the module limits.
void verify(Module& module);

}  // namespace steppe::stablehlo
