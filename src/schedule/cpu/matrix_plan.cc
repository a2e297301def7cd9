#include "schedule/cpu/matrix_plan.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "schedule/cpu/matrix_nest.h"

namespace steppe::schedule::cpu {
namespace {

using kernel::kMatrixSide;

constexpr int kWordBytes = 4;
// With fewer words in a step, vectors are as fast.
constexpr int64_t kLeastDepth = 4;

// Whether each step along the axis moves forward by the same distance.
bool ascends_evenly(const Packing& packing, int axis) {
  return std::ranges::any_of(packing.dimensions, [&](const PackedDimension& dimension) {
    return dimension.phases == 1 &&
           (dimension.axis == axis ? dimension.step > 0 : dimension.partner == axis && dimension.partner_step > 0);
  });
}

// Whether its smallest blocks can be laid out, which the search falls back on.
bool is_possible(const Problem& problem, const Tiling& tiling) {
  return lay_out(problem, {.tiling = tiling, .blocks = problem.shape.sizes, .packs = {true, true}, .is_staged = true})
      .has_value();
}

}  // namespace

std::vector<std::vector<RatedTiling>> matrix_tilings(const Problem& problem) {
  const NestShape& shape = problem.shape;
  const int64_t depth = balanced(shape.sizes[shape.dot->depth_axis], kMatrixSide);
  if (problem.operands.size() != 2 || depth < kLeastDepth) return {};
  const AxisSet left = problem.operands[0].axes;
  const AxisSet right = problem.operands[1].axes;
  if (!contains(left & right, shape.dot->depth_axis)) return {};
  const auto is_free = [&](int axis) {
    return contains((left ^ right) & ~shape.reduction_axes, axis) && shape.sizes[axis] > 1;
  };
  std::vector<std::vector<RatedTiling>> groups;
  for (int along = 0; along < shape.axis_count(); ++along) {
    std::vector<RatedTiling> group;
    for (int across = 0; across < shape.axis_count() && is_free(along); ++across) {
      if (!is_free(across) || contains(left, across) == contains(left, along)) continue;
      for (const auto& [high, wide] : {std::pair(2, 2), {2, 1}, {1, 2}, {1, 1}}) {
        if (shape.sizes[across] <= (high - 1) * kMatrixSide || shape.sizes[along] <= (wide - 1) * kMatrixSide) continue;
        Tiling tiling{.vector_axis = along, .lanes = kMatrixSide, .tile = PerAxis(shape.sizes.size(), 1)};
        tiling.tile[along] = wide * kMatrixSide;
        tiling.tile[across] = high * balanced(ceil_div(shape.sizes[across], high), kMatrixSide);
        tiling.tile[shape.dot->depth_axis] = depth;
        if (!is_possible(problem, tiling)) continue;
        double cycles = matrix_step_cycles(MatrixTile(tiling, shape.dot->depth_axis));
        for (int axis = 0; axis < shape.axis_count(); ++axis)
          cycles *= static_cast<double>(ceil_div(shape.sizes[axis], tiling.tile[axis]));
        group.push_back({std::move(tiling), cycles});
      }
    }
    if (!group.empty()) groups.push_back(std::move(group));
  }
  return groups;
}

bool pack_for_matrices(const Problem& problem, const Plan& plan, Layout& layout) {
  if (!plan.packs[0] || !plan.packs[1] || plan.preloads || (!plan.is_staged && plan.parts == 1)) return false;
  const NestShape& shape = problem.shape;
  const MatrixTile tile(plan.tiling, shape.dot->depth_axis);
  const int along = plan.tiling.vector_axis;
  for (int i = 0; i < 2; ++i) {
    const Operand& operand = problem.operands[i];
    const bool is_left = contains(operand.axes, tile.row_axis);
    const Tiling words{.vector_axis = is_left ? shape.dot->depth_axis : along, .lanes = is_left ? 1 : kMatrixSide};
    Packing& packing =
        layout.operands[i].emplace(pack(operand.layout, operand.windows, layout.sizes, words, kWordBytes, true));
    if (!ascends_evenly(packing, is_left ? tile.row_axis : shape.dot->depth_axis)) return false;
    // What an overhanging tile reads there reaches only sums that nothing uses.
    const int overhanging = is_left ? tile.row_axis : along;
    packing.elements += plan.tiling.tile[overhanging] *
                        packing.access(NestAccess::Role::kTerm, shape.sizes.size()).strides[overhanging];
  }
  const PerAxis& sizes = plan.is_staged ? layout.sizes : shape.sizes;
  PerAxis room = sizes;
  for (int axis : {tile.row_axis, along}) room[axis] = round_up(room[axis], plan.tiling.tile[axis]);
  Packing& sums = layout.sums.emplace(pack(shape.accesses.back(), {}, room, plan.tiling, kWordBytes, plan.is_staged));
  for (PackedDimension& dimension : sums.dimensions) dimension.size = sizes[dimension.axis];
  return ascends_evenly(sums, tile.row_axis) && ascends_evenly(sums, along);
}

}  // namespace steppe::schedule::cpu
