#pragma once

#include "kernel/dot_instruction.h"

namespace steppe::schedule {

// All that grouping knows of a device.
struct Machine {
  int vector_bytes = 16;
  int vector_registers = 16;
  int64_t cache_bytes = 0;         // of each thread
  int64_t shared_cache_bytes = 0;  // the next level, of all threads
  int threads = 1;
  kernel::DotSet dots = 0;  // that a chain's products can use
};

}  // namespace steppe::schedule
