#pragma once

#include <llvm-c/Types.h>

#include <cstdint>
#include <string>

#include "kernel/target.h"

namespace steppe::codegen {

enum class Output : std::uint8_t { kObjectFile, kAssembly };

// Optimizes the module and turns it into machine code, tuned for this processor. Safe to call from many threads.
std::string run_backend(LLVMModuleRef module, kernel::Isa isa, Output output);

}  // namespace steppe::codegen
