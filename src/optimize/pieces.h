// The copies that a concatenation is made of.
#pragma once

#include "ir/graph.h"

namespace steppe::optimize {

// Where a copy puts the first element of its source, if it puts all of them side by side from there.
std::optional<std::vector<int64_t>> corner_of(const ir::Graph& graph, const ir::Compute& copy);

// Whether one compute loads from a tensor that another stores to.
bool reads_stores_of(const ir::Compute& reader, const ir::Compute& writer);

}  // namespace steppe::optimize
