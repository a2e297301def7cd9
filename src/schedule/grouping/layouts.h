#pragma once

#include "ir/graph.h"

namespace steppe::schedule {

// Puts the channels innermost in the temporaries and free results that pass between convolutions, so that no kernel
// between them transposes. Pads rows whose pitch would crowd the cache. Needs: fusion done, and no storage shared.
ir::Graph choose_layouts(ir::Graph graph, int vector_bytes);

}  // namespace steppe::schedule
