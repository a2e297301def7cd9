#pragma once

#include <optional>
#include <span>

#include "codegen/expand/expand.h"
#include "codegen/expand/term.h"

namespace steppe::codegen {

struct Argument {
  Term term;
  std::optional<uint64_t> constant;  // the bits of every lane, where they are known
};

// Any ScalarOp but kConvert and kBitcast, in primitive ops.
Term arithmetic(ScalarOp op, std::span<const Argument> arguments, Instructions available);

Term floor_divide(Term x, int64_t divisor);

// Combines the upper half with the lower until one lane is left.
Term reduce_lanes(ScalarOp op, Term x);

}  // namespace steppe::codegen
