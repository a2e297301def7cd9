#pragma once

#include "schedule/analysis/machine.h"
#include "schedule/cpu/planning.h"
#include "schedule/launches/choice_space.h"

namespace steppe::schedule::cpu {

Machine machine_of(const kernel::CpuTarget& target);

// Gives one kernel for each compute, but one for many small ones, and several for Winograd's or Fourier's algorithm.
Schedule schedule_graph(ir::Graph graph, const Planning& planning);

// A compute that has launches of its own.
struct Site {
  ir::Compute flat;
  double cycles = 0;
};

// Those of the schedule that `schedule_graph` would give. The tunables keep `planning`.
std::vector<Site> list_sites(ir::Graph graph, const Planning& planning);
Tunables list_tunables(const ir::Graph& graph, const Planning& planning);

}  // namespace steppe::schedule::cpu
