// From one flat compute to its launches on a GPU.
#pragma once

#include <functional>
#include <mutex>

#include "schedule/analysis/summary.h"
#include "schedule/gpu/code.h"
#include "schedule/gpu/cost.h"
#include "schedule/launches/planned_step.h"
#include "schedule/launches/schedule.h"

namespace steppe::schedule::gpu {

// The best plans of the computes seen so far. Any number of threads may use it.
struct Rankings {
  std::mutex mutex;
  std::map<std::string, std::vector<Candidate>> by_key;
};

// Of the parts of a split product that have finished each tile: uint32s, which such a launch leaves zero. Memory holds
// anything before a run, so launches clear them in passing, up to the first that always runs.
struct Counters {
  ir::TensorId tensor = 0;
  int64_t count = 0;
  bool are_clear = false;
};

struct Planning : schedule::Planning {
  kernel::GpuTarget target;
  // Takes a random valid plan in place of the cheapest, so that small tests reach every kind.
  std::optional<uint64_t> seed;
  std::string_view solver_prefix;  // of the routines that stay on the device
  Counters counters;
  std::shared_ptr<Rankings> rankings = std::make_shared<Rankings>();
};

// Adds the clearing of the counters, if that is due.
Lowered finish(Code code, const Planning& planning);
// One stage over one axis of blocks.
PlannedLaunch launch_of(Lowered lowered, KernelReport report);

// May add temporaries to the graph.
class Planner {
 public:
  Planner(ir::Graph& graph, const Planning& planning, ir::Compute flat, bool may_split = true);
  Planner(ir::Graph& graph, const Planning& planning, ir::Compute flat, Slice slice);

  const std::string& key() const { return key_; }
  Problem problem() const;
  // The cheapest first.
  const std::vector<Candidate>& ranking() const;

  // By the choice that is settled for it, or else by the cheapest plan that is not known to spill.
  std::vector<PlannedStep> plan(const Summary& summary) const;
  std::vector<PlannedStep> plan(const Summary& summary, size_t position) const;

 private:
  std::vector<Candidate> rank() const;

  ir::Graph& graph_;
  const Planning& planning_;
  ir::Compute flat_;
  bool may_split_;
  std::optional<Slice> slice_;
  std::string key_;
};

}  // namespace steppe::schedule::gpu
