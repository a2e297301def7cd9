#pragma once

#include "schedule/launches/planned_step.h"
#include "schedule/launches/schedule.h"

namespace steppe::schedule {

// Puts the setup first, numbers the functions, turns controls into jumps, and gives each tensor its place.
Schedule assemble(const ir::Graph& graph, std::vector<PlannedStep> steps);

// For the steps of one flat compute, whose tensors become the graph's arguments and results.
Schedule assemble_alone(ir::Graph& graph, const ir::Compute& flat, std::vector<PlannedStep> steps);

}  // namespace steppe::schedule
