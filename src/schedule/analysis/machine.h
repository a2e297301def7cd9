#pragma once

#include <cstdint>

namespace steppe::schedule {

// All that grouping knows of a device.
struct Machine {
  int vector_bytes = 16;
  int vector_registers = 16;
  int64_t cache_bytes = 0;         // of each thread
  int64_t shared_cache_bytes = 0;  // the next level, of all threads
  int threads = 1;
  bool pair_products = false;
};

}  // namespace steppe::schedule
