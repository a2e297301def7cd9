// The words in which every planner speaks of axes, and of the blocks that a launch cuts them into.
#pragma once

#include <vector>

#include "base/arithmetic.h"
#include "base/launch.h"
#include "ir/compute.h"

namespace steppe::schedule {

using index::axis_bit;
using index::AxisSet;
using index::contains;
using index::Expr;

constexpr int kNoAxis = -1;
// Of a CPU's caches. Temporaries start on one, on any device.
constexpr int kLineBytes = 64;

// One number for each axis.
using PerAxis = std::vector<int64_t>;

inline PerAxis typical_extents(const ir::Compute& compute) {
  PerAxis extents(compute.axes.size());
  std::ranges::transform(compute.axes, extents.begin(), &ir::Axis::typical);
  return extents;
}

// Those along which a tile has more than one element.
inline AxisSet tiled_axes(const PerAxis& tile) {
  AxisSet axes = 0;
  for (int axis = 0; axis < std::ssize(tile); ++axis) axes |= tile[axis] > 1 ? axis_bit(axis) : 0;
  return axes;
}

inline std::vector<Expr> ends_of(const ir::Compute& compute) {
  std::vector<Expr> ends(compute.axes.size());
  std::ranges::transform(compute.axes, ends.begin(), &ir::Axis::end);
  return ends;
}

// A slot of the block's description, as a symbol.
inline Expr block_symbol(int slot, index::Range range) { return index::variable(index::kMaxAxes + slot, range); }

// One that takes any value of its range, as these sizes of the program vary.
inline Expr varying_block_symbol(int slot, index::Range range, int64_t typical, index::SizeSet sizes) {
  return index::varying_symbol(index::kMaxAxes + slot, range, typical, sizes);
}

// Negative tensors are a thread's scratch.
constexpr bool is_scratch(ir::TensorId tensor) { return tensor < 0; }

// Into about this many blocks of whole tiles.
inline GridAxis cut_axis(int64_t extent, int64_t tile, int64_t blocks) {
  const int64_t block = round_up(ceil_div(extent, blocks), tile);
  // Less than a tile joins the block before it, so that the last tile can shift back.
  const int64_t count = std::max<int64_t>(1, ceil_div(extent - (tile - 1), block));
  return {extent, count == 1 ? extent : block, count};
}

// An axis of a launch's grid whose extent varies from call to call.
struct VaryingCut {
  int slot = 0;
  Expr extent;
  int64_t tile = 1;           // of which all blocks but the last are multiples
  int64_t largest_block = 1;  // likewise; the last may be less than a tile longer
  int64_t least_extent = 1;   // that the code is right for
};

}  // namespace steppe::schedule
