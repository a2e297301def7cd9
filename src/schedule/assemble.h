#pragma once

#include "schedule/planned_step.h"
#include "schedule/schedule.h"

namespace steppe::schedule {

// Puts the setup first, numbers the functions, turns controls into jumps, and gives each tensor its place.
Schedule assemble(const ir::Graph& graph, std::vector<PlannedStep> steps);

}  // namespace steppe::schedule
