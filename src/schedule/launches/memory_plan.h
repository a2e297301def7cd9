#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace steppe::schedule {

// A temporary that is needed from one launch to another, both included.
struct Lifetime {
  std::int64_t bytes = 0;
  int first = 0;
  int last = 0;
};

struct MemoryPlan {
  std::vector<std::int64_t> offsets;
  std::int64_t bytes = 0;
};

// Places temporaries in one arena, on cache lines, so that those alive together do not overlap.
MemoryPlan plan_memory(std::span<const Lifetime> temporaries);

}  // namespace steppe::schedule
