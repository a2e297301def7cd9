// Chains of kernels that work row by row, such as a softmax or an attention. Run a few rows at a time, they keep
// those in the cache.
#pragma once

#include "schedule/analysis/machine.h"
#include "schedule/grouping/cut_chain.h"

namespace steppe::schedule {

// The chains among some flat computes that together save the most time, by the positions of their first members.
std::map<size_t, SlicedChain> slice_chains(ir::Graph& graph, std::span<const ir::Compute> computes,
                                           const AccessCounts& accesses, const Machine& machine);

}  // namespace steppe::schedule
