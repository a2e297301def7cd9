#pragma once

#include <optional>

#include "base/launch.h"
#include "ir/graph.h"
#include "kernel/function.h"
#include "kernel/target.h"
#include "schedule/report.h"

namespace steppe::schedule {

struct Schedule {
  LaunchList list;
  std::vector<kernel::Function> functions;  // all different
  std::vector<KernelReport> kernels;
};

// Gives one kernel for each compute. With a seed, each takes a random valid plan in place of the cheapest.
Schedule schedule_graph(ir::Graph graph, const kernel::CpuTarget& target, std::optional<uint64_t> seed);

}  // namespace steppe::schedule
