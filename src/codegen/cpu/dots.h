// The rows of `kernel::kDotInstructions` as LLVM spells them.
#pragma once

#include "codegen/cpu/emitter.h"

namespace steppe::codegen {

// What a target machine needs for them.
std::string features_for(kernel::DotSet dots);

// For one in vectors of 4, 8 or 16 sums.
LLVMValueRef emit_dot(const Emitter& emitter, kernel::Dot dot, kernel::Type type,
                      std::span<const LLVMValueRef> operands);

}  // namespace steppe::codegen
