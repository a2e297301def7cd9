#pragma once

#include "base/routine.h"
#include "library/vector/kernels.h"

namespace steppe::library {

// StableHLO's fft, of arrays that are not empty.
// The parameters are the number of axes and whether it is the inverse; the types say the rest.
RoutineFunction prepare_fft(const Routine& routine, int threads, const Kernels& kernels);

}  // namespace steppe::library
