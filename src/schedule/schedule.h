#pragma once

#include <functional>

#include "base/launch.h"
#include "ir/graph.h"
#include "kernel/function.h"
#include "kernel/target.h"
#include "schedule/cpu/search.h"
#include "schedule/report.h"

namespace steppe::schedule {

struct Schedule {
  LaunchList list;
  std::vector<kernel::Function> functions;  // all different
  std::vector<KernelReport> kernels;
};

// Gives the plan to take, followed by any that lost.
using PlanChooser = std::function<std::vector<cpu::Candidate>(const cpu::Problem&, bool may_split_reduction)>;

class PlanCache;

struct Planning {
  kernel::CpuTarget target;
  PlanChooser choose;
  std::shared_ptr<PlanCache> cache;  // if `choose` always gives the same; its targets may differ in ISA and threads
  std::vector<int64_t> varying_sizes;
};

// Gives one kernel for each compute, but one for many small ones.
Schedule schedule_graph(ir::Graph graph, const Planning& planning);

}  // namespace steppe::schedule
