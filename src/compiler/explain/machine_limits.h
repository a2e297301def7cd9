#pragma once

#include "kernel/target.h"

namespace steppe::compiler {

// Per second, on all the target's threads.
struct MachineLimits {
  double operations = 0;  // of float32, with a multiply-add as two
  double bytes = 0;       // read and written by a copy through main memory
};

// Takes about a fifth of a second, once for each instruction set and count of threads.
MachineLimits measure_limits(const kernel::CpuTarget& target);

}  // namespace steppe::compiler
