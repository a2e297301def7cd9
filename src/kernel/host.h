// The processor at hand. LLVM names it and its instructions, and Linux describes its caches.
#pragma once

#include "kernel/target.h"

namespace steppe::kernel {

// The best level that this processor and its operating system support.
Isa host_isa();
// That level, or the lower one that STEPPE_ISA names. Throws InputError.
Isa allowed_isa();
// Those that it has at a level. A process must still ask Linux before it uses matrix registers.
DotSet host_dots(Isa isa);

// This machine, using no more than `cap`.
CpuTarget host_target(Isa cap, int threads);

}  // namespace steppe::kernel
