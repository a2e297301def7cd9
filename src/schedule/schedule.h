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

// Gives one kernel for each compute, but one for many small ones.
Schedule schedule_graph(ir::Graph graph, const kernel::CpuTarget& target, const PlanChooser& choose);

}  // namespace steppe::schedule
