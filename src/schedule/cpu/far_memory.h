// What a nest does about tensors that do not fit in the caches.
#pragma once

#include "schedule/cpu/problem.h"

namespace steppe::schedule::cpu {

// Fills in the nest's lists of tensors, and its lookaheads.
void plan_far_memory(Nest& nest, const Problem& problem);

// Whether a result is so large that whole lines of it are stored past the caches.
bool may_stream(const Problem& problem, ir::TensorId tensor);

// Few enough for hardware prefetchers to follow each.
constexpr int64_t kStreamedRows = 16;

// For a large operand whose elements are each loaded once, with the lanes along its long rows: the reduction axis that
// picks the row, as in a vector times a matrix. Otherwise kNoAxis.
int axis_of_streamed_rows(const Problem& problem, const Tiling& tiling, int operand);

// Memory gives several long streams faster than one. So where short rows that adjoin are summed, they are cut into a
// few parts, and a tile takes one row of each.
struct DistantRows {
  ir::Compute compute;
  Tiling tiling;
};

std::optional<DistantRows> with_distant_rows(const Problem& problem);

}  // namespace steppe::schedule::cpu
