#pragma once

#include "codegen/expand/expand.h"
#include "codegen/expand/term.h"

namespace steppe::codegen {

// ScalarOp::kConvert, in primitive ops.
Term convert(Term x, ElementType to, Instructions available);

}  // namespace steppe::codegen
