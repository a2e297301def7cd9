#pragma once

#include "ir/graph.h"
#include "schedule/analysis/machine.h"

namespace steppe::schedule {

// If one factor of a contraction is fixed, has it read a fixed table in panels as wide as a register tile. The scales
// that follow the sum stay out of it, where they would round in every term. Adds the table's compute to the graph.
void pack_weights(ir::Graph& graph, ir::Compute& contraction, const Machine& machine);

// The same for a product in a loop whose factor is the same in all turns. Its table is made in front of that loop.
ir::Graph pack_weights_of_loops(ir::Graph graph, const Machine& machine);

}  // namespace steppe::schedule
