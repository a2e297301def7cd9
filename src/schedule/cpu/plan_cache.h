// Layers repeat, and a new size changes few kernels. So a compute that was planned before takes that plan and its code.
#pragma once

#include <limits>
#include <mutex>
#include <unordered_map>

#include "schedule/planned_step.h"

namespace steppe::schedule {

// All that planning sees of a flat compute, with its tensors numbered in order.
class PlanKey {
 public:
  // `settings` are whatever else the plan depends on.
  PlanKey(const ir::Graph& graph, const ir::Compute& flat, std::vector<int64_t> settings);

  const std::vector<ir::TensorId>& tensors() const { return tensors_; }
  uint64_t hash() const { return hash_; }
  // The same in every process.
  std::string text() const;
  bool operator==(const PlanKey& other) const;

 private:
  int64_t number_of(ir::TensorId tensor);
  void add(const ir::Condition& condition);

  std::vector<ir::TensorId> tensors_;
  std::vector<int64_t> numbers_;
  std::vector<ir::Expr> exprs_;
  uint64_t hash_ = 0;
};

// The plans for one of `problems_of` a compute, cheapest first.
struct Ranking {
  size_t problem = 0;
  std::vector<cpu::Candidate> candidates;
};

// Any number of threads may use it.
class PlanCache {
 public:
  // A launch that touches tensors besides the key's and scratch must be lowered again.
  using Entry = std::variant<PlannedLaunch, Ranking>;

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

}  // namespace steppe::schedule
