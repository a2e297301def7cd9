#pragma once

#include "schedule/launches/planned_step.h"
#include "schedule/launches/schedule.h"

namespace steppe::schedule {

// Makes the tensors of one flat compute the graph's arguments and results.
void make_program_of(ir::Graph& graph, const ir::Compute& flat);

// Puts the setup first, numbers the functions, turns controls into jumps, and gives each tensor its place.
Schedule assemble(const ir::Graph& graph, std::vector<PlannedStep> steps);

}  // namespace steppe::schedule
