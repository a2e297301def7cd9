// Strong hashes that name generated code across processes.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "kernel/function.h"
#include "kernel/target.h"

namespace steppe::codegen {

using Fingerprint = std::array<std::uint64_t, 2>;

// XXH3, 128 bits.
Fingerprint fingerprint(std::string_view bytes);

// The ELF build id of the binary that holds the code generator and LLVM. Empty if it was linked without one.
std::string_view build_id();

// Of all that decides what compile_image gives: these two, the processor and the build id.
Fingerprint fingerprint(const kernel::Function& function, kernel::Isa isa);

}  // namespace steppe::codegen
