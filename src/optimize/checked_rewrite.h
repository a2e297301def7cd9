// For rewrites that keep each output's accuracy only on some data. A test decides when the program runs.
#pragma once

#include <functional>

#include "ir/graph.h"

namespace steppe::optimize {

// The compute, storing some of its values to new tensors over its output axes, in place of its own stores.
ir::Compute storing_apart(ir::Graph& graph, ir::Compute compute, std::span<const ir::ScalarId> values);

// Adds a choice on the int32 `fails`, and then the compute's stores. For 0, `add_rewritten` gives the values, in
// tensors like those of `storing_apart`. For 1 they are computed as they stand.
void add_checked(ir::Graph& graph, const ir::Compute& compute, std::span<const ir::ScalarId> values, ir::TensorId fails,
                 const std::function<std::vector<ir::TensorId>()>& add_rewritten);

// In `compute`, which reduces over all its axes: an int32 that is 1 unless every |value| is at most `limit`.
ir::ScalarId exceeds_anywhere(ir::Compute& compute, ir::ScalarId value, double limit);

}  // namespace steppe::optimize
