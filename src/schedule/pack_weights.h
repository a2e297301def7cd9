#pragma once

#include "ir/graph.h"
#include "kernel/target.h"

namespace steppe::schedule {

// If one factor of a contraction is fixed, has it read a fixed table in panels as wide as a register tile. The table
// takes in the fixed scales that the sum is multiplied by, and the fixed shifts become one. Adds the tables' computes
// to the graph.
void pack_weights(ir::Graph& graph, ir::Compute& contraction, const kernel::CpuTarget& target);

}  // namespace steppe::schedule
