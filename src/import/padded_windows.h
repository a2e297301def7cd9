// JAX writes the gradient of a pooled sum as windows over a tensor that is mostly padding.
#pragma once

#include <optional>

#include "import/value_flow.h"

namespace steppe::import {

// The same `reduce_window` on the operand of a `pad`, if that only inserts the combiner's identity. The windows then
// skip those elements. Needs: fixed sizes.
std::optional<stablehlo::Op> with_own_padding(const stablehlo::Function& function, const ValueFlow& flow,
                                              const stablehlo::Op& op);

}  // namespace steppe::import
