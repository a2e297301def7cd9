// How a sweep cuts the large tensors of its chain into tiles, and shares those among threads.
#pragma once

#include "schedule/analysis/blocks.h"
#include "schedule/grouping/sweeps/product_chain.h"

namespace steppe::schedule {

struct TileGrid {
  Launch launch;  // without stages, at the typical sizes
  std::vector<VaryingCut> cuts;
  // For each shared axis of the chain: its place in the grid, where a tile starts, and how far that goes.
  std::vector<int> slots;
  std::vector<ir::Expr> origins;
  std::vector<ir::Expr> sizes;

  // Whether threads may meet in a reduction over these axes, so that each part needs sums of its own.
  bool is_shared(ir::AxisSet summed, const ProductChain& chain) const {
    return launch.parts > 1 && (summed & (chain.outer_axes() | index::axis_bit(chain.rows))) != 0;
  }
};

// `summed` are the axes that any sink of the sweep reduces.
TileGrid tile_grid(const ProductChain& chain, ir::AxisSet summed, int64_t side, int threads);

}  // namespace steppe::schedule
