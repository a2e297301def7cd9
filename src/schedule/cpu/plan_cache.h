// Layers repeat, and a new size changes few kernels. So a compute that was planned before takes that plan and its code.
#pragma once

#include <limits>
#include <mutex>
#include <unordered_map>

#include "schedule/analysis/plan_key.h"
#include "schedule/cpu/search.h"

namespace steppe::schedule::cpu {

// The plans for one of `problems_of` a compute, cheapest first.
struct Ranking {
  size_t problem = 0;
  std::vector<Candidate> candidates;
};

struct TiledLaunch : PlannedLaunch {
  std::optional<Tiling> product_tiling;
};

// Any number of threads may use it.
class PlanCache {
 public:
  // A launch that touches tensors besides the key's and scratch must be lowered again.
  using Entry = std::variant<TiledLaunch, Ranking>;

  // It keeps at least this many of the last used.
  explicit PlanCache(size_t capacity = std::numeric_limits<size_t>::max()) : capacity_(capacity) {}

  // For the key's tensors.
  std::optional<Entry> find(const PlanKey& key);
  void add(PlanKey key, Entry entry);

 private:
  struct Hash {
    size_t operator()(const PlanKey& key) const { return key.hash(); }
  };
  using Entries = std::unordered_map<PlanKey, Entry, Hash>;

  size_t capacity_;
  std::mutex mutex_;
  // When the newer generation is full it replaces the older, so what was not used meanwhile is dropped.
  Entries newer_;
  Entries older_;
};

}  // namespace steppe::schedule::cpu
