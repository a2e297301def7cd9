// The kernel IR's matrix registers as AMX tiles.
#pragma once

#include "codegen/cpu/emitter.h"

namespace steppe::codegen {

// For the matrix instructions that touch no memory.
void emit_matrix_step(const Emitter& emitter, const kernel::Instruction& instruction);

// For kLoadMatrix and kStoreMatrix. The stride is in words.
void emit_matrix_access(const Emitter& emitter, const kernel::Instruction& instruction, LLVMValueRef pointer,
                        LLVMValueRef stride);

}  // namespace steppe::codegen
