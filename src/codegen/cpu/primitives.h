#pragma once

#include <span>

#include "codegen/cpu/emitter.h"

namespace steppe::codegen {

// Emits a primitive op (see expand.h). `from` is the element type of its last operand.
LLVMValueRef emit_primitive(const Emitter& emitter, ScalarOp op, ElementType from, kernel::Type result,
                            std::span<const LLVMValueRef> operands);

LLVMValueRef emit_may_go_on(const Emitter& emitter);

}  // namespace steppe::codegen
