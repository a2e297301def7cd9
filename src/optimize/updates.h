#pragma once

#include "ir/graph.h"

namespace steppe::optimize {

// For each node, the tensor that it copies, if the copy is then changed: by an update, or as a loop's variable. Where
// nothing reads the original afterwards, the change can be made in place.
std::vector<std::optional<ir::TensorId>> find_updated_copies(const ir::Graph& graph);

}  // namespace steppe::optimize
