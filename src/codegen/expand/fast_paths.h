// Short formulas for the usual arguments of functions that the library computes for all others.
#pragma once

#include <optional>

#include "codegen/expand/expand.h"
#include "codegen/expand/term.h"

namespace steppe::codegen {

struct FastPath {
  Term value;
  Term is_right;  // to within 1 ulp
};

// For sine, cosine, the arctangents, remainders and powers of float32. Needs: fused multiply-adds.
std::optional<FastPath> fast_path(ScalarOp op, Term a, Term b, Instructions available);

}  // namespace steppe::codegen
