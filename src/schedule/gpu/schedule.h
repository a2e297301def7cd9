#pragma once

#include "schedule/choice_space.h"
#include "schedule/gpu/planner.h"

namespace steppe::schedule::gpu {

// Gives one kernel for each compute, and a second where a reduction is split. Throws SourceError for a type that the
// target lacks.
Schedule schedule_graph(ir::Graph graph, const Planning& planning);

// Those of that schedule. They keep `planning`.
std::vector<Tunable> list_tunables(const ir::Graph& graph, const Planning& planning);

}  // namespace steppe::schedule::gpu
