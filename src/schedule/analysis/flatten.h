#pragma once

#include "ir/graph.h"

namespace steppe::schedule {

// Gives each load and store one index, its row-major offset, and the tensor that holds its storage. Then splits the
// axes that a reshape divides, which makes those offsets linear, and merges the axes that every offset walks as one.
ir::Compute flatten(const ir::Graph& graph, const ir::Compute& compute);

// Needs: the inner extent divides the axis, or the compute is elementwise and the axis fixed.
ir::Compute split_axis(const ir::Compute& compute, int split, int64_t inner_extent);

// The splitting alone, for any compute.
ir::Compute split_axes(ir::Compute compute);

// The merging alone, for axes that run up to `sizes`, which it updates. An inner axis needs a size that is the same in
// all blocks.
ir::Compute merge_axes(ir::Compute compute, std::vector<ir::Expr>& sizes);
ir::Compute merge_axes(ir::Compute compute);

}  // namespace steppe::schedule
