#pragma once

#include <span>

#include "codegen/cpu/emitter.h"

namespace steppe::codegen {

// As kPermute, for one or two vectors of `type`.
LLVMValueRef emit_permute(const Emitter& emitter, kernel::Type type, LLVMValueRef places,
                          std::span<const LLVMValueRef> vectors);

}  // namespace steppe::codegen
