// Chains of kernels that work row by row, such as a softmax or an attention. Run a few rows at a time, they keep
// those in the cache.
#pragma once

#include <array>
#include <map>
#include <span>

#include "ir/graph.h"
#include "schedule/analysis/blocks.h"
#include "schedule/analysis/machine.h"

namespace steppe::schedule {

struct SlicedChain {
  std::vector<int64_t> grid;  // how many slices there are along each of its axes
  int64_t bytes = 0;          // of all the tensors that it takes by rows
  // Over the slice that the origins of a block name. Flat.
  std::vector<ir::Compute> computes;
  // New tensors of one slice each, for those that nothing outside the chain touches.
  std::vector<ir::TensorId> private_tensors;
  // For each compute, if known: the axes of the grid that each of its factors varies with.
  std::vector<std::array<uint64_t, 2>> factor_axes;
  std::vector<VaryingCut> cuts;  // if sizes vary; `grid` is then that of the typical ones
  // If its slices are the tiles of a sweep: their launch, and where the first compute says whether a tile is needed.
  std::optional<Launch> launch;
  std::optional<ir::TensorId> gate;
};

// The longest such chain that some flat computes start with, if slicing pays. `accesses` counts each tensor's loads
// and stores in the whole program, and is one more for a result.
std::optional<SlicedChain> slice_chain(ir::Graph& graph, std::span<const ir::Compute> computes,
                                       const std::map<ir::TensorId, int>& accesses, const Machine& machine);

void count_accesses(const ir::Compute& compute, std::map<ir::TensorId, int>& counts);

}  // namespace steppe::schedule
