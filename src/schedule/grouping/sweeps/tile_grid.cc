#include "schedule/grouping/sweeps/tile_grid.h"

#include <algorithm>
#include <numeric>

#include "base/arithmetic.h"

namespace steppe::schedule {
namespace {

using ir::Expr;

// With as many, an odd one out costs little.
constexpr int64_t kTasksPerThread = 4;

void add_grid_axis(TileGrid& grid, const ProductChain& chain, int number, int64_t block) {
  const ir::Axis& axis = chain.whole.axes[number];
  const int slot = grid.slots[number] = static_cast<int>(grid.launch.grid.size());
  block = std::min(block, axis.extent);
  const GridAxis& cut = grid.launch.grid.emplace_back(axis.typical(), block, ceil_div(axis.typical(), block));
  if (axis.size) grid.cuts.push_back({slot, *axis.size, block, block});
  grid.origins[number] = block_symbol(origin_slot(slot), {0, (axis.extent - 1) / block * block});
  const int64_t shortest = axis.size ? 1 : cut.last_size();
  // A shorter last tile takes the same code as a size that varies.
  grid.sizes[number] = shortest == block ? block
                                         : varying_block_symbol(size_slot(slot), {shortest, block},
                                                                std::min(block, axis.typical()), ~index::SizeSet{0});
}

}  // namespace

TileGrid tile_grid(const ProductChain& chain, ir::AxisSet summed, int64_t side, int threads) {
  const auto count = static_cast<size_t>(chain.shared_axes);
  TileGrid grid{
      .slots = std::vector<int>(count), .origins = std::vector<Expr>(count), .sizes = std::vector<Expr>(count)};
  Launch& launch = grid.launch;
  for (const bool is_parallel : {true, false}) {
    for (int axis = 0; axis < chain.shared_axes; ++axis) {
      if (index::contains(chain.outer_axes() & (is_parallel ? ~summed : summed), axis))
        add_grid_axis(grid, chain, axis, 1);
    }
    if (is_parallel) launch.parallel_axes = static_cast<int>(launch.grid.size());
  }
  const bool keeps_rows = (summed & (chain.outer_axes() | index::axis_bit(chain.rows))) == 0;
  add_grid_axis(grid, chain, chain.rows, side);
  add_grid_axis(grid, chain, chain.columns, side);
  launch.parallel_axes += keeps_rows ? 1 : 0;
  launch.sweep.emplace();

  int64_t tasks = 1;
  int64_t runs = 1;
  for (int slot = 0; slot + 1 < std::ssize(launch.grid); ++slot)
    (slot < launch.parallel_axes ? tasks : runs) *= launch.grid[slot].count;
  if (tasks < kTasksPerThread * threads)
    launch.parts = static_cast<int>(std::min(runs, threads / std::gcd<int64_t>(tasks, threads)));
  launch.threads = static_cast<int>(std::min<int64_t>(threads, tasks * launch.parts));
  return grid;
}

}  // namespace steppe::schedule
