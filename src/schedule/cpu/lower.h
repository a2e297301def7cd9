// From a plan to the functions and the grid of its launch.
#pragma once

#include "schedule/cpu/search.h"

namespace steppe::schedule::cpu {

// May add temporaries to the graph.
LoweredLaunch lower(ir::Graph& graph, const Problem& problem, const Candidate& candidate);

}  // namespace steppe::schedule::cpu
