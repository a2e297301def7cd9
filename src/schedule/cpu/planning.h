// What the scheduler is told besides the graph.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "base/spills.h"
#include "kernel/target.h"
#include "schedule/cpu/search.h"
#include "schedule/launches/schedule.h"

namespace steppe::schedule::cpu {

// One way to run a compute.
struct Choice {
  int algorithm = -1;  // its position in `algorithms_for`, or -1 to sum the terms as they stand, by this plan:
  int problem = 0;     // its position in `problems_of`
  Candidate candidate;
};

// As text that `decode_choice` of the same build reads.
std::string encode(const Choice& choice);
Choice decode_choice(const std::string& text);

// Gives the plan to take, followed by any that lost.
using PlanChooser = std::function<std::vector<Candidate>(const Problem&)>;

// How many times as long a function that multiplies takes for its spills.
double slowdown_of(const kernel::Function& function, Spills spills);

class PlanCache;

struct Planning : schedule::Planning {
  kernel::CpuTarget target;
  PlanChooser choose;
  std::shared_ptr<PlanCache> cache;  // if `choose` always gives the same; its targets may differ in ISA and threads
  bool may_transform = false;
  // For tests: takes this one of the algorithms that apply, modulo their count, whatever it costs.
  std::optional<size_t> forced_algorithm;
  // Calls a function on any of this many threads, and at least on the first. Needs: a cache.
  std::function<void(int threads, const std::function<void(int worker)>&)> share_work;
};

}  // namespace steppe::schedule::cpu
