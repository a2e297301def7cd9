#pragma once

#include <llvm-c/Types.h>

#include <cstdint>
#include <string>

#include "base/spills.h"
#include "kernel/target.h"

namespace steppe::codegen {

enum class Output : std::uint8_t { kObjectFile, kAssembly };

struct MachineCode {
  std::string bytes;
  Spills spills;
};

// Optimizes the module and turns it into machine code, tuned for this processor. Safe to call from many threads.
MachineCode run_backend(LLVMModuleRef module, kernel::Isa isa, Output output);

}  // namespace steppe::codegen
