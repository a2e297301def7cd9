#pragma once

#include "schedule/gpu/planner.h"
#include "schedule/launches/choice_space.h"

namespace steppe::schedule::gpu {

// Gives one kernel for each compute, and a second where a reduction is split. Throws SourceError for a type that the
// target lacks.
Schedule schedule_graph(ir::Graph graph, Planning planning);

// Those of that schedule. They keep `planning`.
Tunables list_tunables(const ir::Graph& graph, const Planning& planning);

}  // namespace steppe::schedule::gpu
