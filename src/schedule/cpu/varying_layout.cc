#include "schedule/cpu/varying_layout.h"

#include "base/arithmetic.h"
#include "schedule/cpu/tilings.h"

namespace steppe::schedule::cpu {
namespace {

// Of the second-level cache, what a block may take beyond that at the typical sizes.
constexpr double kRoomToGrow = 0.4;

double bytes_of(const NestShape& shape, const PerAxis& sizes) {
  double bytes = 0;
  for (const NestAccess& access : shape.accesses) {
    // The typical strides would have the rows of a larger block overlap.
    double growth = 1;
    PerAxis typical = sizes;
    for (int axis : access.by_stride) {
      typical[axis] = std::min(sizes[axis], shape.sizes[axis]);
      growth *= static_cast<double>(sizes[axis]) / static_cast<double>(typical[axis]);
    }
    bytes += footprint(access, typical).bytes() * growth;
  }
  return bytes;
}

// Doubles the blocks along some axes in turn, while the cache has room.
void grow(const Problem& problem, AxisSet axes, PerAxis& blocks) {
  const double most = bytes_of(problem.shape, blocks) + (kRoomToGrow * static_cast<double>(problem.target.l2_bytes));
  while (axes != 0) {
    for (int axis = 0; axis < std::ssize(blocks); ++axis) {
      if (!contains(axes, axis)) continue;
      const int64_t before = std::exchange(blocks[axis], 2 * blocks[axis]);
      if (before < problem.compute.axes[axis].extent && bytes_of(problem.shape, blocks) <= most) continue;
      blocks[axis] = before;
      axes &= ~axis_bit(axis);
    }
  }
}

// A kernel that is too small for threads at the typical sizes may not be at others.
void share_fixed_axis(const Problem& problem, const Plan& plan, std::vector<GridAxis>& grid) {
  const NestShape& shape = problem.shape;
  for (int axis : loop_order(shape, shape.accesses.back())) {
    if (contains(shape.reduction_axes | shape.uncut_axes(), axis)) continue;
    if (grid[axis] = cut_axis(shape.sizes[axis], plan.tiling.tile[axis], problem.target.threads); grid[axis].count > 1)
      return;
  }
}

}  // namespace

Layout lay_out_for_all_sizes(const Problem& problem, const Plan& plan, const Layout& typical) {
  const NestShape& shape = problem.shape;
  const bool may_step = plan.is_staged || plan.parts > 1 || problem.stores_plain_sums;
  const AxisSet cut = shape.varying_axes & ~shape.uncut_axes() & ~(may_step ? 0 : shape.reduction_axes);
  PerAxis blocks = typical.sizes;
  AxisSet growing = 0;
  for (int axis = 0; axis < shape.axis_count(); ++axis) {
    if (!contains(cut, axis)) continue;
    blocks[axis] = round_up(typical.grid[axis].block, plan.tiling.tile[axis]);
    if (typical.grid[axis].count == 1) growing |= axis_bit(axis);
  }
  grow(problem, growing, blocks);

  std::vector<GridAxis> grid = typical.grid;
  if (typical.tasks * plan.parts == 1 && (cut & ~shape.reduction_axes) == 0) share_fixed_axis(problem, plan, grid);
  for (int axis = 0; axis < shape.axis_count(); ++axis) {
    if (!contains(shape.varying_axes, axis)) continue;
    const int64_t extent = problem.compute.axes[axis].extent;
    const bool always_fits = contains(growing & shape.reduction_axes, axis) && blocks[axis] >= extent;
    const int64_t count = plan.parts + 1;
    const int64_t remainder = plan.tiling.tile[axis] - 1 + (plan.parts - 1);
    grid[axis] = contains(cut, axis) && !always_fits ? GridAxis{(count * blocks[axis]) + remainder, blocks[axis], count}
                                                     : GridAxis{extent, extent, 1};
  }
  std::optional<Layout> layout = lay_out_blocks(problem, plan, std::move(grid));
  STEPPE_INVARIANT(layout.has_value());
  return *std::move(layout);
}

}  // namespace steppe::schedule::cpu
