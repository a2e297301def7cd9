#pragma once

#include "base/launch.h"
#include "ir/graph.h"
#include "kernel/function.h"
#include "schedule/planning.h"
#include "schedule/report.h"
#include "schedule/sizing.h"

namespace steppe::schedule {

struct Schedule {
  LaunchList list;
  std::vector<kernel::Function> functions;  // all different
  std::vector<KernelReport> kernels;
  std::shared_ptr<const Sizing> sizing;  // if sizes vary; `list` is then that of the typical ones
};

// Gives one kernel for each compute, but one for many small ones, and several for Winograd's or Fourier's algorithm.
Schedule schedule_graph(ir::Graph graph, const Planning& planning);

// A compute that has launches of its own.
struct Site {
  ir::Compute flat;
  double cycles = 0;
};

// Those of the schedule that `schedule_graph` would give.
std::vector<Site> list_sites(ir::Graph graph, const Planning& planning);

}  // namespace steppe::schedule
