#pragma once

#include <algorithm>
#include <limits>

#include "kernel/dot_instruction.h"

namespace steppe::schedule {

// Two kinds of work that run at once, where `exposed` of the shorter one is not hidden.
inline double overlap(double first, double second, double exposed) {
  return std::max(first, second) + (exposed * std::min(first, second));
}

// Data begins to fall out of a cache when what comes between two uses fills this share, and is all gone at that.
struct Eviction {
  double begins = 0.5;
  double ends = 1.5;
};

// The share of some data that is gone from a cache, if this share of the cache was filled since its last use.
inline double evicted(const Eviction& eviction, double filled) {
  return std::clamp((filled - eviction.begins) / (eviction.ends - eviction.begins), 0.0, 1.0);
}

struct Cache {
  double bytes = 0;
  double miss_cycles = 0;  // for a line
  Eviction eviction;

  double cycles_after(double bytes_between) const { return miss_cycles * evicted(eviction, bytes_between / bytes); }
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
  double barrier_cycles = 0;                                 // where they wait: to start them and meet again
  size_t most_tensors = std::numeric_limits<size_t>::max();  // in one launch
  bool skips_tiles = true;
  kernel::DotSet dots = 0;  // that a chain's products can use

  // What a line costs beyond a hit in the own cache, when each thread has touched so much since its last use.
  double miss_cycles(double bytes_between) const {
    return own_cache.cycles_after(bytes_between) + shared_cache.cycles_after(bytes_between * threads);
  }
};

}  // namespace steppe::schedule
