// The routines: work that is written by hand or taken from a library, and not generated.
#pragma once

#include "base/routine.h"

namespace steppe::library {

// Needs a routine whose types the importer has checked. Its function uses at most `threads` threads of the pool.
RoutineFunction prepare(const Routine& routine, int threads);

}  // namespace steppe::library
