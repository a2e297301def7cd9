// Predicts the time of a chain from its arithmetic and the cache lines that it misses.
#pragma once

#include "schedule/analysis/machine.h"
#include "schedule/grouping/row_chain.h"

namespace steppe::schedule {

// Both in cycles of all threads together. The first is that of one kernel after another.
double unsliced_cycles(const RowChain& chain, const Machine& machine);
// Needs: the parts make a grid.
double sliced_cycles(const RowChain& chain, Slicing slicing, const Machine& machine);

}  // namespace steppe::schedule
