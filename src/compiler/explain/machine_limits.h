#pragma once

#include "compiler/pipeline.h"

namespace steppe::compiler {

// Per second, on all the target's threads.
struct MachineLimits {
  double operations = 0;       // of float32, with a multiply-add as two
  double bytes = 0;            // read and written by a copy through main memory
  bool are_simulated = false;  // then they are one core's, times the threads
};

// Of the machine that runs it. Takes about a fifth of a second, once for each GPU, or instruction set and count of
// threads.
MachineLimits measure_limits(const CompiledProgram& program);

}  // namespace steppe::compiler
