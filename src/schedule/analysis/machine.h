#pragma once

#include <algorithm>
#include <limits>

#include "kernel/dot_instruction.h"

namespace steppe::schedule {

struct Cache {
  double bytes = 0;
  // Data begins to fall out when what comes between two uses fills this share, and is all gone at that.
  double losing_from = 1;
  double lost_at = 2;
  double miss_cycles = 0;  // for a line

  double cycles_after(double bytes_between) const {
    return miss_cycles * std::clamp(((bytes_between / bytes) - losing_from) / (lost_at - losing_from), 0.0, 1.0);
  }
};

// All that grouping knows of a device.
struct Machine {
  int vector_bytes = 16;
  int vector_registers = 16;
  double vectors_per_cycle = 2;  // of arithmetic, in one thread
  Cache own_cache;               // of each thread
  Cache shared_cache;            // the next level, of all threads
  int threads = 1;
  // Zero where threads wait for the next kernel, and keep their caches. On a GPU a thread is a core that runs blocks.
  double launch_cycles = 0;
  size_t most_tensors = std::numeric_limits<size_t>::max();  // in one launch
  bool skips_tiles = true;
  kernel::DotSet dots = 0;  // that a chain's products can use

  // What a line costs beyond a hit in the own cache, when each thread has touched so much since its last use.
  double miss_cycles(double bytes_between) const {
    return own_cache.cycles_after(bytes_between) + shared_cache.cycles_after(bytes_between * threads);
  }
};

}  // namespace steppe::schedule
