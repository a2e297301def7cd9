// From a plan to the functions and the grid of its launch.
#pragma once

#include <map>

#include "schedule/cpu/search.h"
#include "schedule/sizing.h"

namespace steppe::schedule::cpu {

struct LoweredLaunch {
  Launch launch;                   // its stages lack functions, buffers and parameters
  std::vector<EmittedNest> nests;  // one for each stage
  std::map<ir::TensorId, int64_t> scratch_offsets;
  int64_t scratch_bytes = 0;
  // For a reduction in parts: the flat compute that combines them and makes the stores.
  std::optional<ir::Compute> combination;
  std::optional<LaunchSizing> sizing;  // if any of its numbers vary

  ir::TensorId add_scratch(int64_t bytes);
  // Takes on the scratch of another launch, whose nests are changed to use it.
  void adopt_scratch(LoweredLaunch& other);
};

// May add temporaries to the graph.
LoweredLaunch lower(ir::Graph& graph, const Problem& problem, const Candidate& candidate);

}  // namespace steppe::schedule::cpu
