#include "schedule/cpu/tilings.h"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <map>
#include <numeric>
#include <tuple>
#include <utility>

#include "base/arithmetic.h"
#include "schedule/cpu/access_pattern.h"

namespace steppe::schedule::cpu {
namespace {

// Bounds the code of a tile, in roughly its instructions, and so the time that it takes to compile.
constexpr double kMaxTileWork = 700;
constexpr int64_t kMaxMultiplyAdds = 128;
constexpr int64_t kMaxUnrolledTaps = 13;
constexpr int64_t kMaxUnrolledSteps = 6;
constexpr size_t kManyAccesses = 24;
constexpr size_t kTilesPerVectorAxis = 14;
constexpr int kNarrowestVectorBytes = 16;
constexpr int64_t kShortRowVectors = 6;
constexpr int64_t kFewRows = 8;

Tiling scalar_tiling(const NestShape& shape) { return {.tile = PerAxis(shape.sizes.size(), 1)}; }

// A short axis takes a narrower vector, which needs fewer masks and is no slower.
std::vector<int> lane_counts(const NestShape& shape, int axis, const CpuTarget& target) {
  const int widest = target.vector_bytes / shape.widest_bytes;
  const int narrowest = kNarrowestVectorBytes / shape.widest_bytes;
  const int64_t size = shape.sizes[axis];
  if (size <= widest) return {std::max(narrowest, static_cast<int>(std::bit_ceil(static_cast<uint64_t>(size))))};
  const bool half_fits_better = size < 3 * widest && round_up(size, widest / 2) < round_up(size, widest);
  return half_fits_better && widest > narrowest ? std::vector{widest, widest / 2} : std::vector{widest};
}

bool may_be_vector(const NestShape& shape, int axis) {
  return shape.sizes[axis] > 1 && !contains(shape.ordered_axes(), axis) &&
         (shape.is_reduction(axis) || !shape.needs_lanes_along_sum());
}

// Axes along which an access that is strided in the lanes has consecutive elements.
AxisSet neighbour_axes(const NestShape& shape, int vector_axis) {
  AxisSet axes = 0;
  for (const NestAccess& access : shape.accesses) {
    if (std::abs(access.strides[vector_axis]) <= 1 || contains(access.divided, vector_axis)) continue;
    for (int axis : access.by_stride) {
      // Unrolling keeps a fold's order only along its last axis.
      const bool breaks_order =
          shape.is_ordered && shape.is_reduction(axis) && (shape.reduction_axes >> 1U) >= axis_bit(axis);
      if (std::abs(access.strides[axis]) == 1 && shape.sizes[axis] > 1 && !breaks_order) axes |= axis_bit(axis);
    }
  }
  return axes & ~shape.sequential_axes;
}

// For each point, in roughly its instructions.
double work_of(const NestShape& shape) {
  double work = 1 + static_cast<double>(shape.accesses.size());
  for (const Work& part : shape.work) work += part.cost;
  return work;
}

bool is_small(const NestShape& shape, const Tiling& tiling) {
  return volume(tiling.tile) / tiling.lanes * work_of(shape) <= kMaxTileWork;
}

// The tile with all the steps of a short reduction, such as a window's, or with a few of a long one.
std::optional<Tiling> with_unrolled_steps(const NestShape& shape, Tiling tiling) {
  constexpr int64_t kMostSteps = 25;
  constexpr int64_t kFewSteps = 4;
  if (shape.is_scan || tiling.vector_axis == kNoAxis) return std::nullopt;
  const PerAxis before = tiling.tile;
  double steps = 1;
  int longest = kNoAxis;
  for (int axis = 0; axis < shape.axis_count(); ++axis) {
    if (!shape.is_reduction(axis) || axis == tiling.vector_axis || contains(shape.varying_axes, axis)) continue;
    steps *= static_cast<double>(tiling.tile[axis] = shape.sizes[axis]);
    if (longest == kNoAxis || shape.sizes[axis] > shape.sizes[longest]) longest = axis;
  }
  // Unrolling keeps a fold's order only if it takes all its steps.
  if (shape.is_ordered && (steps > kMostSteps || (shape.varying_axes & shape.reduction_axes) != 0)) return std::nullopt;
  if (steps > kMostSteps) {
    tiling.tile = before;
    // A last step that is not whole would take code of its own.
    int64_t few = kFewSteps;
    while (shape.sizes[longest] % few != 0) --few;
    tiling.tile[longest] = std::max(before[longest], few);
  }
  return is_small(shape, tiling) && tiling.tile != before ? std::optional(tiling) : std::nullopt;
}

// The tile with a few more rows whose windows overlap, so that they share their loads.
std::optional<Tiling> with_sliding_rows(const NestShape& shape, Tiling tiling) {
  constexpr int64_t kRows = 4;
  for (int axis = 0; axis < shape.axis_count(); ++axis) {
    if (shape.is_reduction(axis) || tiling.tile[axis] > 1 || contains(shape.sequential_axes, axis)) continue;
    const int64_t alone = distinct_values(shape.accesses[0], tiling);
    const int64_t rows = tiling.tile[axis] = balanced(shape.sizes[axis], kRows);
    if (distinct_values(shape.accesses[0], tiling) < rows * alone && is_small(shape, tiling)) return tiling;
    tiling.tile[axis] = 1;
  }
  return std::nullopt;
}

// The tile with several short axes that lie between two lanes of an access, as channels and phases may.
std::optional<Tiling> with_short_neighbours(const NestShape& shape, const NestAccess& access, Tiling tiling) {
  const int along = tiling.vector_axis;
  const AxisSet candidates = ~(axis_bit(along) | shape.ordered_axes() | shape.varying_axes | access.divided);
  const Neighbours neighbours = neighbours_in(shape.sizes, access.strides, candidates,
                                              std::min<int64_t>(std::abs(access.strides[along]), tiling.lanes));
  tiling.tile[along] = tiling.lanes;
  for (int axis : neighbours.axes) tiling.tile[axis] = shape.sizes[axis];
  return neighbours.axes.size() > 1 && is_small(shape, tiling) ? std::optional(tiling) : std::nullopt;
}

void add_tilings_along(const NestShape& shape, int axis, int lanes, std::vector<Tiling>& tilings) {
  const double work = work_of(shape);
  Tiling tiling = scalar_tiling(shape);
  tiling.vector_axis = axis;
  tiling.lanes = lanes;
  const auto add = [&](int64_t vectors, int other, int64_t count) {
    Tiling candidate = tiling;
    candidate.tile[axis] = lanes * balanced(ceil_div(shape.sizes[axis], lanes), vectors);
    if (other != kNoAxis) candidate.tile[other] = count;
    const auto copies = static_cast<double>(candidate.copies(axis) * count);
    // A body with dozens of stores fills the registers by itself.
    const bool is_large = copies * work > kMaxTileWork || (vectors > 1 && shape.accesses.size() > kManyAccesses);
    if ((copies > 1 && is_large) || std::ranges::count(tilings, candidate.tile, &Tiling::tile) != 0) return;
    tilings.push_back(std::move(candidate));
  };
  const AxisSet neighbours = neighbour_axes(shape, axis);
  add(1, kNoAxis, 1);
  for (const NestAccess& access : shape.accesses) {
    const std::optional<Tiling> whole = neighbours == 0 ? std::nullopt : with_short_neighbours(shape, access, tiling);
    if (whole && std::ranges::count(tilings, whole->tile, &Tiling::tile) == 0) tilings.push_back(*whole);
  }
  if (neighbours == 0 || shape.reductions > 0) add(shape.reductions > 0 ? 4 : 2, kNoAxis, 1);
  if (neighbours == 0 && shape.reductions > 0) add(ceil_div(8, shape.reductions), kNoAxis, 1);
  // A short row in one tile needs no loop, and knows its masks.
  if (neighbours == 0 && shape.sizes[axis] <= kShortRowVectors * lanes) add(kShortRowVectors, kNoAxis, 1);
  for (int other = 0; other < shape.axis_count(); ++other) {
    // Rows of outputs that a term's load does not move share that load.
    const auto is_shared = [&](const NestAccess& access) {
      return access.role == NestAccess::Role::kTerm && !contains(access.axes, other);
    };
    if (other != axis && !shape.is_reduction(other) && shape.sizes[other] > 1 &&
        std::ranges::any_of(shape.accesses, is_shared)) {
      const int64_t rows = balanced(shape.sizes[other], 4);
      for (int64_t sums : {12, 24}) add(std::max<int64_t>(1, sums / rows / shape.reductions), other, rows);
    }
    // Rows that pick the same lanes share the work of finding them.
    const auto picks_alike = [&](const NestAccess& access) {
      const AxisSet picking = picking_axes(access.shifts, axis);
      return picking != 0 && !contains(picking | shape.reduction_axes | shape.sequential_axes, other);
    };
    if (shape.sizes[other] > 1 && std::ranges::any_of(shape.accesses, picks_alike)) {
      for (int64_t rows : {4, 8}) add(1, other, balanced(shape.sizes[other], rows));
    }
    if (!contains(neighbours, other)) continue;
    const int64_t size = shape.sizes[other];
    add(1, other, std::min<int64_t>(size, lanes));
    if (size > lanes / 2 && lanes > 4) add(1, other, lanes / 2);
    if (size > 4 && lanes > 8) add(1, other, 4);
  }
}

// Vectors of two or four registers, for long chains of arithmetic on consecutive elements.
void add_wide_tilings(const NestShape& shape, int axis, const CpuTarget& target, std::vector<Tiling>& tilings) {
  constexpr double kNoticeable = 0.25;
  const auto is_plain = [&](const NestAccess& access) {
    return (access.strides[axis] == 0 || access.strides[axis] == 1) && !contains(access.divided | access.guarded, axis);
  };
  if (chain_stalls(shape, target) < kNoticeable) return;
  if (!may_be_vector(shape, axis) || !std::ranges::all_of(shape.accesses, is_plain)) return;
  for (const int turns : {2, 4}) {
    Tiling tiling = scalar_tiling(shape);
    tiling.vector_axis = axis;
    tiling.tile[axis] = tiling.lanes = turns * target.vector_bytes / shape.widest_bytes;
    if (tiling.lanes <= shape.sizes[axis] && turns * work_of(shape) <= kMaxTileWork)
      tilings.push_back(std::move(tiling));
  }
}

class ProductTiles {
 public:
  ProductTiles(const NestShape& shape, const NestAccess& lhs, const NestAccess& rhs, const CpuTarget& target)
      : shape_(shape), operands_{&lhs, &rhs}, target_(target) {}

  std::vector<RatedTiling> along(int axis) {
    best_.clear();
    for (int lanes : lane_counts(shape_, axis, target_)) {
      tiling_ = scalar_tiling(shape_);
      tiling_.vector_axis = axis;
      tiling_.lanes = lanes;
      rates_ = rates_of(target_, lanes * shape_.widest_bytes);
      const int64_t all_vectors = ceil_div(shape_.sizes[axis], lanes);
      for (int64_t vectors = 1; vectors <= std::min<int64_t>(all_vectors, 8); ++vectors) {
        if (balanced(all_vectors, vectors) != vectors) continue;
        tiling_.tile[axis] = vectors * lanes;
        add_rows(0, 2, shape_.is_reduction(axis) ? 1 : vectors);
      }
    }
    std::vector<RatedTiling> tiles;
    tiles.reserve(best_.size());
    for (auto& [key, tile] : best_) tiles.push_back(std::move(tile));
    std::ranges::sort(tiles, {}, [](const RatedTiling& tile) { return std::tie(tile.cycles, tile.tiling.tile); });
    // Unrolled taps cannot be trimmed or hold a strict border, so tiles without them keep half of the places.
    std::array<size_t, 2> kept{};
    std::erase_if(tiles, [&](const RatedTiling& tile) {
      return ++kept[(unrolled_axes(tile.tiling) & shape_.reduction_axes) != 0 ? 1 : 0] > kTilesPerVectorAxis / 2;
    });
    return tiles;
  }

 private:
  static AxisSet unrolled_axes(const Tiling& tiling) { return tiled_axes(tiling.tile) & ~axis_bit(tiling.vector_axis); }

  void add_rows(int first_axis, int axes_left, int64_t accumulators) {
    add_taps(accumulators);
    for (int axis = first_axis; axis < shape_.axis_count() && axes_left > 0; ++axis) {
      if (axis == tiling_.vector_axis || shape_.is_reduction(axis)) continue;
      for (int64_t wanted : {2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 20, 24}) {
        const int64_t rows = balanced(shape_.sizes[axis], wanted);
        if (rows == tiling_.tile[axis] || rows * accumulators > target_.vector_registers - 2) continue;
        tiling_.tile[axis] = rows;
        add_rows(axis + 1, axes_left - 1, rows * accumulators);
      }
      tiling_.tile[axis] = 1;
    }
  }

  // `outputs` counts the tile's vectors, or its scalars if the lanes run along the reduction.
  void add_taps(int64_t outputs) {
    const int along = tiling_.vector_axis;
    const int64_t vectors = shape_.is_reduction(along) ? tiling_.copies(along) : 1;
    const int64_t accumulators =
        outputs * (contains(tiling_.accumulator_axes(shape_.reduction_axes), along) ? vectors : 1);
    const int64_t products = outputs * vectors;
    if (products > kMaxMultiplyAdds) return;
    rate(accumulators, products / accumulators);
    for (int axis = 0; axis < shape_.axis_count(); ++axis) {
      const int64_t taps = shape_.sizes[axis];
      if (axis == along || !shape_.is_reduction(axis)) continue;
      const bool is_whole = taps <= kMaxUnrolledTaps && taps * products <= kMaxMultiplyAdds;
      const int64_t unrolled = is_whole ? taps : part_to_unroll(axis, kMaxMultiplyAdds / products);
      if (unrolled == 1) continue;
      tiling_.tile[axis] = unrolled;
      rate(accumulators, unrolled * products / accumulators);
      tiling_.tile[axis] = 1;
    }
  }

  // A few steps of a long reduction are worth unrolling where a window lets the tile's outputs share their loads.
  int64_t part_to_unroll(int axis, int64_t most) {
    const int64_t size = shape_.sizes[axis];
    int64_t steps = std::min({most, kMaxUnrolledSteps, size / 3});
    // A last step that is not whole takes code of its own.
    if (steps > 4 && size % steps != 0 && size % (steps - 1) == 0) --steps;
    if (steps <= 1) return 1;
    const auto shares_loads = [&](const NestAccess* operand) {
      const int64_t before = distinct_values(*operand, tiling_);
      tiling_.tile[axis] = steps;
      const int64_t after = distinct_values(*operand, tiling_);
      tiling_.tile[axis] = 1;
      return contains(operand->axes, axis) && 3 * after <= 2 * steps * before;
    };
    return std::ranges::any_of(operands_, shares_loads) ? steps : 1;
  }

  // How many different sets of lanes data picks in one step.
  double picks() const {
    AxisSet picking = 0;
    for (const NestAccess* operand : operands_) picking |= picking_axes(operand->shifts, tiling_.vector_axis);
    double count = picking == 0 ? 0 : 1;
    for (int axis = 0; axis < shape_.axis_count(); ++axis)
      count *= contains(picking, axis) ? static_cast<double>(tiling_.copies(axis)) : 1;
    return count;
  }

  // Whether the tile streams through so many rows of one cache set that they evict what is prefetched for each other.
  bool crowds_a_set(const NestAccess& operand, int64_t products) const {
    return shape_.is_reduction(tiling_.vector_axis) && std::abs(operand.strides[tiling_.vector_axis]) == 1 &&
           distinct_values(operand, tiling_) == products &&
           footprint(operand, tiling_.tile).aliased_runs >= std::max(2, target_.l1_ways);
  }

  void rate(int64_t accumulators, int64_t taps) {
    const int64_t left = distinct_values(*operands_[0], tiling_);
    const int64_t right = distinct_values(*operands_[1], tiling_);
    const int64_t registers = operand_registers(*operands_[0], *operands_[1], tiling_, shape_.reduction_axes);
    // The rows that pick the same lanes are loaded together.
    const int64_t picked = picks() > 0 ? accumulators / tiling_.copies(tiling_.vector_axis) : 0;
    const int temporaries = shape_.dot ? shape_.dot->row().temporaries : 0;
    if (accumulators + registers + picked + temporaries > target_.vector_registers) return;
    if (crowds_a_set(*operands_[0], accumulators * taps) || crowds_a_set(*operands_[1], accumulators * taps)) return;
    double tiles = 1;
    double steps = 1;
    double longest = 1;

    for (int axis = 0; axis < shape_.axis_count(); ++axis) {
      const double trips =
          tiling_.tile[axis] == 1 ? static_cast<double>(shape_.sizes[axis]) : expected_trips(shape_, tiling_, axis);
      (shape_.is_reduction(axis) ? steps : tiles) *= trips;
      if (shape_.is_reduction(axis)) longest = std::max(longest, trips);
    }

    const auto products = static_cast<double>(accumulators * taps);
    const auto loads = static_cast<double>(left + right);
    const double step = std::max({products / rates_.multiply_adds, loads / rates_.loads,
                                  (products + loads + 4) / coefficients_for(target_).issue_width,
                                  kArithmeticLatency * static_cast<double>(taps)}) +
                        (0.15 * (loads + 4) / rates_.loads) + (6 / longest) +
                        (picks() * coefficients_for(target_).window_check / rates_.arithmetic);
    const double finish =
        (shape_.is_reduction(tiling_.vector_axis) ? 4 : 1) * static_cast<double>(accumulators) / rates_.stores;
    const double cycles = tiles * ((steps * step) + finish + 16);
    // Where each row is a stream of its own, fewer may arrive faster.
    const bool has_few_rows = shape_.is_reduction(tiling_.vector_axis) && accumulators <= kFewRows;
    const auto [entry, is_new] = best_.try_emplace(
        {unrolled_axes(tiling_), tiling_.lanes, tiling_.copies(tiling_.vector_axis) > 2, has_few_rows});
    if (is_new || cycles < entry->second.cycles) entry->second = {tiling_, cycles};
  }

  const NestShape& shape_;
  std::array<const NestAccess*, 2> operands_;
  const CpuTarget& target_;
  Tiling tiling_;
  Rates rates_{};
  std::map<std::tuple<AxisSet, int, bool, bool>, RatedTiling> best_;  // of each kind
};

}  // namespace

std::vector<Tiling> general_tilings(const NestShape& shape, const CpuTarget& target) {
  std::vector<Tiling> tilings;
  for (int axis = 0; axis < shape.axis_count(); ++axis) {
    if (!may_be_vector(shape, axis)) continue;
    for (int lanes : lane_counts(shape, axis, target)) add_tilings_along(shape, axis, lanes, tilings);
  }
  for (size_t i = 0, count = shape.multiplies ? 0 : tilings.size(); i < count; ++i) {
    const std::optional<Tiling> unrolled = with_unrolled_steps(shape, tilings[i]);
    if (!unrolled) continue;
    for (const std::optional<Tiling>& more : {unrolled, with_sliding_rows(shape, *unrolled)}) {
      if (more && std::ranges::count(tilings, more->tile, &Tiling::tile) == 0) tilings.push_back(*more);
    }
  }
  for (int axis = 0; axis < shape.axis_count(); ++axis) add_wide_tilings(shape, axis, target, tilings);
  if (!shape.needs_lanes_along_sum()) tilings.push_back(scalar_tiling(shape));
  return tilings;
}

std::vector<std::vector<RatedTiling>> product_tilings(const NestShape& shape, const NestAccess& lhs,
                                                      const NestAccess& rhs, const CpuTarget& target) {
  ProductTiles tiles(shape, lhs, rhs, target);
  std::vector<std::vector<RatedTiling>> result;
  result.reserve(shape.sizes.size());
  for (int axis = 0; axis < shape.axis_count(); ++axis) {
    if (may_be_vector(shape, axis)) result.push_back(tiles.along(axis));
  }
  return result;
}

std::vector<int> loop_order(const NestShape& shape, const NestAccess& lead) {
  const NestAccess* largest_term = &lead;
  for (const NestAccess& access : shape.accesses) {
    const bool is_larger =
        largest_term->role != NestAccess::Role::kTerm || access.tensor_bytes > largest_term->tensor_bytes;
    if (lead.role != NestAccess::Role::kTerm && access.role == NestAccess::Role::kTerm && is_larger)
      largest_term = &access;
  }
  std::vector<int> order(shape.sizes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int axis) {
    if (!shape.is_reduction(axis)) {
      return std::tuple(0, -std::abs(lead.strides[axis]), -std::abs(shape.accesses.back().strides[axis]), axis);
    }
    return std::tuple(1, shape.is_ordered ? 0 : -std::abs(largest_term->strides[axis]), int64_t{0}, axis);
  });
  AxisSet left = shape.sequential_axes;
  for (int& axis : order) {
    if (!contains(shape.sequential_axes, axis)) continue;
    axis = std::countr_zero(left);
    left &= left - 1;
  }
  return order;
}

CopyCost best_copy(const NestShape& shape, double runs, const CpuTarget& target, double kernel_bytes) {
  CopyCost best;
  double least = std::numeric_limits<double>::infinity();
  const auto consider = [&](const Tiling& tiling) {
    const NestCost cost = nest_cost(shape, tiling, target);
    double memory = cost.refetching;
    for (const NestAccess& access : shape.accesses)
      memory += memory_cycles(shape, tiling, access, target, kernel_bytes);
    const double cycles = overlap(cost.cycles, memory, coefficients_for(target).memory_overlap);
    const double total = (cycles * runs) + (cost.instructions * kCyclesPerCompiledInstruction);
    if (total >= least) return;
    least = total;
    best = {tiling, cycles, cost.instructions};
  };
  // Worth trying as the vector: the axes that make up the first vector of the source or of the target.
  std::vector<Tiling> tilings;
  AxisSet tried = 0;
  for (const NestAccess* access : {&shape.accesses.back(), &shape.accesses.front()}) {
    int64_t elements = 1;
    for (int axis : access->by_stride) {
      if (shape.sizes[axis] == 1) continue;
      if (elements >= target.vector_bytes / shape.widest_bytes) break;
      elements *= shape.sizes[axis];
      if (contains(std::exchange(tried, tried | axis_bit(axis)), axis)) continue;
      for (int lanes : lane_counts(shape, axis, target)) add_tilings_along(shape, axis, lanes, tilings);
    }
  }
  if (tilings.empty()) tilings.push_back(scalar_tiling(shape));
  const std::vector<int> target_order = loop_order(shape, shape.accesses.back());
  for (Tiling& tiling : tilings) {
    tiling.order = target_order;
    consider(tiling);
  }
  Tiling variant = best.tiling;
  variant.order = loop_order(shape, shape.accesses.front());
  if (variant.order != target_order) consider(variant);
  variant = best.tiling;
  variant.splits_borders = true;
  if (!shape.borders.empty()) consider(variant);
  variant = best.tiling;
  variant.prefetches = true;
  if (is_far(kernel_bytes, target)) consider(variant);
  return best;
}

}  // namespace steppe::schedule::cpu
