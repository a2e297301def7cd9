// Chains of kernels that work row by row, such as a softmax or an attention. Run a few rows at a time, they keep
// those in the cache.
#pragma once

#include "schedule/analysis/machine.h"
#include "schedule/grouping/cut_chain.h"

namespace steppe::schedule {

// The last word on a chain, for a device that can price it more closely. `wholes` are the computes that it was cut
// from.
using ChainJudge = std::function<bool(const SlicedChain& chain, std::span<const ir::Compute> wholes)>;

// The chains among some flat computes that together save the most time, by the positions of their first members.
std::map<size_t, SlicedChain> slice_chains(ir::Graph& graph, std::span<const ir::Compute> computes,
                                           const AccessCounts& accesses, const Machine& machine,
                                           const ChainJudge& accepts);

}  // namespace steppe::schedule
