// Graph rewrites that know no target.
#pragma once

#include "ir/graph.h"

namespace steppe::optimize {

// Computes views, and elementwise ops that are cheap or needed once, inside their readers. Drops dead computes.
ir::Graph fuse_producers(ir::Graph graph);

// Sums axis by axis where a product's factors do not all vary with all axes. Needs: producers fused.
ir::Graph factor_sums(ir::Graph graph);

// Moves costly arithmetic that varies with few axes into tables over those axes. Needs: producers fused.
ir::Graph tabulate(ir::Graph graph);

// Does the cheap elementwise work that alone reads a reduction's result in the reduction's store.
ir::Graph fuse_consumers(ir::Graph graph);

}  // namespace steppe::optimize
