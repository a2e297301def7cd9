#pragma once

#include "schedule/launches/planned_step.h"

namespace steppe::schedule::cpu {

// Makes one function of each loop or choice whose kernels are all small, of each run of small kernels in other loops,
// and of each run of scalar ones. Single elements then stay in registers.
std::vector<PlannedStep> join_small_steps(const ir::Graph& graph, std::vector<PlannedStep> steps);

}  // namespace steppe::schedule::cpu
