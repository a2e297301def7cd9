#include "schedule/cpu/nest_cost.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>

#include "schedule/cpu/access_pattern.h"
#include "schedule/cpu/border_share.h"
#include "schedule/cpu/matrix_nest.h"

namespace steppe::schedule::cpu {
namespace {

using Role = NestAccess::Role;

// Hardware prefetchers follow about this many runs at once.
constexpr double kPrefetchedRuns = 24;
// Each run keeps a few lines in flight, and this many runs all that a core can have.
constexpr double kRowsInFlight = 8;
// Rows a multiple of this apart fall into four sets of the first-level cache, or fewer.
constexpr int64_t kCrowdedPitchBytes = 1024;
constexpr double kOverlappedTiles = 3;
constexpr double kLeastStreamedBytes = 2048;

// Instructions, by the unit that runs them.
struct Mix {
  double multiply_adds = 0;
  double arithmetic = 0;
  double loads = 0;
  double stores = 0;
  double scalar = 0;

  double instructions() const { return multiply_adds + arithmetic + loads + stores + scalar; }
  double cycles(const Rates& rates, const Coefficients& costs) const {
    const double busiest =
        std::max({multiply_adds / rates.multiply_adds, (multiply_adds + arithmetic) / rates.arithmetic,
                  loads / rates.loads, stores / rates.stores});
    return std::max(busiest, instructions() / costs.issue_width) +
           (costs.friction * (instructions() - multiply_adds) / costs.issue_width);
  }
};

double copies(const Tiling& tiling, AxisSet axes) {
  double count = 1;
  for (int axis = 0; axis < std::ssize(tiling.tile); ++axis) {
    if (tiling.tile[axis] > 1 && contains(axes, axis)) count *= static_cast<double>(tiling.copies(axis));
  }
  return count;
}

// Whether a reduction ends in a partial tile, which gets code of its own.
bool has_rest(const NestShape& shape, const Tiling& tiling, int axis) {
  return contains(shape.reduction_axes & ~shape.varying_axes, axis) && shape.sizes[axis] > tiling.tile[axis] &&
         shape.sizes[axis] % tiling.tile[axis] != 0;
}

class NestModel {
 public:
  NestModel(const NestShape& shape, const Tiling& tiling, const CpuTarget& target)
      : shape_(shape),
        tiling_(tiling),
        target_(target),
        costs_(coefficients_for(target)),
        rates_(rates_of(target, tiling.lanes * shape.widest_bytes)),
        turns_(std::max(1, tiling.lanes * shape.widest_bytes / target.vector_bytes)) {
    for (int axis : tiling.order) {
      const double trips = expected_trips(shape, tiling, axis);
      if (trips == 1) continue;
      if (shape.is_reduction(axis)) {
        loop_entries_ += steps_;
        steps_ *= trips;
        inner_reduction_ = axis;
        if (has_rest(shape, tiling, axis)) step_copies_ *= 1.5;
      } else {
        output_loop_entries_ += tiles_;
        tiles_ *= trips;
        inner_output_ = axis;
      }
    }
  }

  NestCost run() const {
    if (shape_.uses_matrices()) return with_matrices();
    const AxisSet vector_axis = tiling_.vector_axis == kNoAxis ? 0 : axis_bit(tiling_.vector_axis);
    const double outputs = copies(tiling_, ~shape_.reduction_axes);
    const double accumulators =
        shape_.adds_trees ? outputs : copies(tiling_, tiling_.accumulator_axes(shape_.reduction_axes));
    const double points = copies(tiling_, ~AxisSet{0});

    const BorderShare share = border_share(shape_, tiling_, true);
    Mix tile{.arithmetic = accumulators * shape_.reductions / 2, .scalar = 3};
    Mix step{.scalar = 3};
    (shape_.multiplies ? step.multiply_adds : step.arithmetic) = points * shape_.reductions * share.emitted;
    step.multiply_adds *= (shape_.dot ? shape_.dot->row() : row_of(shape_.multiply_add)).time;
    if (shape_.takes_float_extremes) step.arithmetic += points + (3 * accumulators);
    for (const NestAccess& access : shape_.accesses)
      add(access, access.role == Role::kTerm || shape_.is_scan ? step : tile);
    for (const Work& work : shape_.work) {
      (work.is_in_term ? step : tile).arithmetic +=
          work.cost * copies(tiling_, work.is_in_term ? work.axes : work.axes & ~shape_.reduction_axes);
    }
    if ((vector_axis & shape_.reduction_axes) != 0) {
      const int rounds = std::countr_zero(static_cast<unsigned>(tiling_.lanes));
      tile.arithmetic += shape_.reductions * (accumulators + (costs_.lane_sum_round * rounds * outputs));
    }

    for (Mix* mix : {&step, &tile}) {
      for (double* count : {&mix->arithmetic, &mix->loads, &mix->stores}) *count *= turns_;
    }

    const bool has_masks = share.masked_axes != 0 ||
                           (vector_axis != 0 && shape_.sizes[tiling_.vector_axis] < tiling_.tile[tiling_.vector_axis]);
    const double mask_registers = has_masks && !target_.mask_registers ? 1 : 0;
    const double spills =
        std::max(0.0, (registers_needed(accumulators) * turns_) + mask_registers - target_.vector_registers);
    step.stores += spills * costs_.spill / 3;
    step.loads += spills * costs_.spill / 3;

    const double chained =
        (shape_.adds_trees ? 1 : points / accumulators) * (shape_.is_ordered || shape_.takes_float_extremes ? 2 : 1);
    // Without a loop over the reduction, the core works on a few tiles at once.
    const double latency = kArithmeticLatency * chained / (steps_ == 1 && !shape_.multiplies ? kOverlappedTiles : 1);
    NestCost step_cost = with_borders(step, true, share);
    step_cost.cycles = std::max(step_cost.cycles, latency) + page_crossing_cycles();
    const NestCost tile_cost = with_borders(tile, false, border_share(shape_, tiling_, false));

    const double loops =
        (loop_entries_ * (costs_.loop_entry + (costs_.trimmed_margin * share.trimmed_margins))) + costs_.tile_drain;
    const double reduction = shape_.reductions == 0 ? 0 : ((steps_ * step_cost.cycles) + loops) * share.visited;
    // The registers of a wide vector take each step together.
    const double stalled = 1 + (chain_stalls(shape_, target_) / turns_);
    const double core =
        (tiles_ * (reduction + tile_cost.cycles) * stalled) + (output_loop_entries_ * costs_.loop_entry);
    const Traffic lines = traffic(share.visited);
    return {costs_.call + overlap(core, lines.from_l2, costs_.l2_overlap),
            tile_cost.instructions + (shape_.reductions == 0 ? 0 : step_cost.instructions * step_copies_),
            lines.into_l2};
  }

 private:
  NestCost with_matrices() const {
    // Estimates: to configure the registers, for the last product to finish, and to load or store one of sums.
    constexpr double kShaping = 200;
    constexpr double kDrain = 50;
    constexpr double kMove = 80;
    constexpr double kInstructions = 40;
    const MatrixTile tile(tiling_, shape_.dot->depth_axis);
    const double moves = static_cast<double>(tile.high * tile.wide) * (shape_.accumulates ? 2 : 1);
    const double core = tiles_ * ((steps_ * matrix_step_cycles(tile)) + kDrain + (moves * kMove));
    const Traffic lines = traffic(1);
    return {costs_.call + kShaping + overlap(core, lines.from_l2, costs_.l2_overlap), kInstructions, lines.into_l2};
  }

  // No prefetcher follows a long inner loop that lands on another page in each step.
  double page_crossing_cycles() const {
    constexpr int64_t kPageBytes = 4096;
    constexpr int64_t kMappedPages = 64;
    constexpr double kCycles = 3;
    if (!shape_.multiplies || inner_reduction_ == kNoAxis || shape_.sizes[inner_reduction_] <= kMappedPages) return 0;
    const auto crosses = [&](const NestAccess& access) {
      return access.role == Role::kTerm && std::abs(access.strides[inner_reduction_]) * access.bytes >= kPageBytes;
    };
    return kCycles *
           static_cast<double>(tiling_.tile[inner_reduction_] * std::ranges::count_if(shape_.accesses, crosses));
  }

  double registers_needed(double accumulators) const {
    std::array<const NestAccess*, 2> operands{};
    double temporaries = shape_.dot ? shape_.dot->row().temporaries : 0;
    for (const NestAccess& access : shape_.accesses) {
      if (access.operand < 0) continue;
      operands[access.operand] = &access;
      temporaries += tiling_.vector_axis != kNoAxis && std::abs(access.strides[tiling_.vector_axis]) > 1 ? 3 : 0;
    }
    if (operands[0] == nullptr || operands[1] == nullptr) return (accumulators + 2) * shape_.reductions;
    return accumulators + temporaries +
           static_cast<double>(operand_registers(*operands[0], *operands[1], tiling_, shape_.reduction_axes));
  }

  bool is_aligned(const NestAccess& access, int lanes) const {
    int64_t bits = access.offset;
    for (int axis : access.by_stride) {
      if (axis != tiling_.vector_axis && shape_.sizes[axis] > 1 && tiling_.tile[axis] % lanes != 0)
        bits |= access.strides[axis];
    }
    return bits % lanes == 0 && access.planes == 1;
  }

  void add(const NestAccess& access, Mix& mix) const {
    using enum AccessPattern::Kind;
    const int along = tiling_.vector_axis;
    if (add_through_window(access, mix)) return;
    const int64_t stride = along == kNoAxis ? 0 : access.strides[along];
    const bool is_divided = along != kNoAxis && contains(access.divided, along);
    const int rows = is_divided || std::abs(stride) <= 1
                         ? 1
                         : neighbours_in(tiling_.tile, access.strides, ~axis_bit(along),
                                         std::min<int64_t>(std::abs(stride), tiling_.lanes))
                               .count;
    const AccessPattern pattern =
        access_pattern(is_divided ? std::numeric_limits<int>::max() : stride, rows, tiling_.lanes);
    const double groups = static_cast<double>(distinct_values(access, tiling_)) / pattern.rows;
    const bool is_store = access.role == Role::kStore;

    double each = 1;
    if (pattern.kind != kUniform && pattern.kind != kScattered) {
      const int width = pattern.kind == kTransposed ? static_cast<int>(std::bit_ceil(unsigned(pattern.rows)))
                                                    : tiling_.lanes / turns_;
      // An access that straddles two cache lines takes two turns.
      if (!is_aligned(access, width) || (pattern.kind == kTransposed && stride % width != 0)) {
        each += costs_.straddling * width * access.bytes / kLineBytes;
      }
      const bool is_masked = (pattern.has_holes && is_store) || shape_.sizes[along] < tiling_.tile[along];
      if (is_masked)
        mix.scalar += groups * pattern.accesses * masked_cost(access) / static_cast<double>(2 * tiling_.copies(along));
    }
    const double per_shuffle =
        pattern.kind == kInterleaved && !target_.mask_registers ? costs_.shuffle_without_masks : costs_.shuffle;
    mix.arithmetic += groups * ((pattern.shuffles * per_shuffle) + (is_divided ? 16 : 0));
    if (pattern.kind == kScattered) each = costs_.scattered_lane * rates_.loads;
    if (tiling_.prefetches && is_far(access.tensor_bytes, target_) && pattern.kind != kScattered) {
      mix.loads += groups * pattern.accesses * rates_.loads / 2;
    }
    (is_store ? mix.stores : mix.loads) += groups * pattern.accesses * each;
    if (is_store && shape_.accumulates) {
      mix.loads += groups * pattern.accesses * each;
      mix.arithmetic += groups * (pattern.rows + (pattern.shuffles * per_shuffle));
    }
    mix.scalar += access.divided == 0 ? 1 : 6;
  }

  bool add_through_window(const NestAccess& access, Mix& mix) const {
    const int along = tiling_.vector_axis;
    if (access.shifts.empty() || along == kNoAxis || !contains(access.divided, along)) return false;
    const auto [vectors, start] = window_size(access.shifts, along, shape_.extents[along], access.fixed_strides[along],
                                              tiling_.lanes, access.bytes, target_);
    if (vectors == 0 || shape_.sizes[along] < tiling_.tile[along]) return false;
    const double values = copies(tiling_, access.axes);
    mix.loads += values * vectors * (1 + (costs_.straddling * tiling_.lanes * access.bytes / kLineBytes));
    mix.arithmetic +=
        values * costs_.shuffle * (target_.mask_registers ? vectors - (vectors > 1 ? 1 : 0) : (2 * vectors) - 1);
    if (start) return true;
    // Finding the window moves out of an innermost loop that picks the same lanes in each trip.
    const AxisSet picking = picking_axes(access.shifts, along);
    const int inner = inner_reduction_ != kNoAxis ? inner_reduction_ : inner_output_;
    const int64_t sharers =
        inner == kNoAxis || contains(picking, inner) ? 1 : ceil_div(shape_.sizes[inner], tiling_.tile[inner]);
    mix.arithmetic += copies(tiling_, picking) * costs_.window_check / static_cast<double>(sharers);
    return true;
  }

  double masked_cost(const NestAccess& access) const {
    if (target_.mask_registers) return costs_.masked_vector;
    return access.bytes < 4 || access.role == Role::kStore ? costs_.masked_emulated
                                                           : costs_.masked_vector_without_masks;
  }

  NestCost with_borders(const Mix& interior, bool is_in_term, const BorderShare& share) const {
    if (share.masked_axes == 0) return {interior.cycles(rates_, costs_), interior.instructions()};
    Mix border = interior;
    const int inner = is_in_term ? inner_reduction_ : inner_output_;
    const bool varies_inside = inner == kNoAxis || contains(share.masked_axes, inner);
    border.arithmetic += share.masks * (varies_inside ? costs_.mask_in_loop : costs_.mask_before_loop);
    for (const NestAccess& access : shape_.accesses) {
      if ((access.role == Role::kTerm) != is_in_term || (access.guarded & share.masked_axes) == 0) continue;
      const auto values = static_cast<double>(distinct_values(access, tiling_));
      const int64_t stride = tiling_.vector_axis == kNoAxis ? 0 : std::abs(access.strides[tiling_.vector_axis]);
      const double each =
          stride == 0 ? costs_.masked_scalar : masked_cost(access) * static_cast<double>(std::min<int64_t>(stride, 4));
      // Each further border's mask is combined with the first.
      border.scalar += values * each * std::max(1.0, (share.masked_dimensions + 1) / 2);
    }
    if (share.is_strict) {
      border.arithmetic += copies(tiling_, ~AxisSet{0}) *
                           (target_.mask_registers ? costs_.masked_term : costs_.masked_term_without_masks);
    }
    if (!tiling_.splits_borders || (!is_in_term && shape_.reductions > 0)) {
      return {border.cycles(rates_, costs_), border.instructions()};
    }
    const double test = varies_inside ? share.masked_margins / 2 : 0;
    return {test + std::lerp(border.cycles(rates_, costs_), interior.cycles(rates_, costs_), share.interior),
            border.instructions() + interior.instructions()};
  }

  struct Traffic {
    double from_l2 = 0;
    double into_l2 = 0;
  };

  // The cycles for lines to move between the caches. Each line comes once. A loop that visits it again fetches it
  // again, as far as one of its trips fills the cache.
  Traffic traffic(double visited) const {
    const double way_bytes = static_cast<double>(target_.l1_bytes) / target_.l1_ways;
    const auto weight_of = [&](const NestAccess& access) {
      return access.role == Role::kStore ? costs_.l2_store : access.role == Role::kTerm ? visited : 1;
    };
    const auto cycles_of = [&](const Footprint& part) {
      return (part.lines * costs_.l2.line) + (part.runs * costs_.l2.start);
    };
    Traffic total;
    PerAxis trip = shape_.sizes;
    std::vector<Footprint> parts;
    parts.reserve(shape_.accesses.size());
    for (const NestAccess& access : shape_.accesses)
      total.from_l2 += weight_of(access) * cycles_of(parts.emplace_back(footprint(access, trip)));
    double trips = 1;
    for (int axis : tiling_.order) {
      if (trip[axis] <= tiling_.tile[axis]) continue;
      const auto count = static_cast<double>(ceil_div(trip[axis], tiling_.tile[axis]));
      trip[axis] = tiling_.tile[axis];
      double l1_ways = 0;
      double l2_filled = 0;
      Traffic again;
      for (size_t i = 0; i < parts.size(); ++i) {
        const NestAccess& access = shape_.accesses[i];
        // What a reduction's loops do not touch is in registers meanwhile.
        if (shape_.is_reduction(axis) && access.role != Role::kTerm && !shape_.is_scan) continue;
        const Footprint whole = parts[i];
        if (contains(access.axes, axis)) parts[i] = footprint(access, trip);
        l1_ways += parts[i].ways_needed(way_bytes);
        l2_filled += l2_share(parts[i], target_);
        again.from_l2 += weight_of(access) * std::max(0.0, (count * cycles_of(parts[i])) - cycles_of(whole));
        again.into_l2 +=
            weight_of(access) * std::max(0.0, (count * parts[i].lines) - whole.lines) * refetch_cycles(whole, costs_);
      }
      const double lost = evicted(costs_.from_l1, l1_ways / target_.l1_ways);
      if (lost == 0) break;
      total.from_l2 += trips * again.from_l2 * lost;
      total.into_l2 += trips * again.into_l2 * evicted(costs_.from_l2, l2_filled);
      trips *= count;
    }
    return total;
  }

  const NestShape& shape_;
  const Tiling& tiling_;
  const CpuTarget& target_;
  const Coefficients& costs_;
  Rates rates_;
  int turns_;  // instructions for each vector
  double tiles_ = 1;
  double steps_ = 1;        // of one tile's reduction
  double step_copies_ = 1;  // in the code
  double loop_entries_ = 0;
  double output_loop_entries_ = 0;
  int inner_output_ = kNoAxis;
  int inner_reduction_ = kNoAxis;
};

// The hardware follows one stream in each page, and only so many in all. Gives how much longer each line takes for the
// rows that a tile walks along side by side.
double slowdown_by_rows(const NestShape& shape, const Tiling& tiling, const NestAccess& access,
                        const Coefficients& costs) {
  constexpr double kPageBytes = 4096;
  for (int axis : access.by_stride) {
    const auto pitch = static_cast<double>(std::abs(access.strides[axis]) * access.bytes);
    const auto rows = static_cast<double>(tiling.tile[axis]);
    if (rows == 1 || pitch <= kLineBytes) continue;
    if (shape.is_reduction(axis) || footprint(access, tiling.tile).runs == 1) break;
    return 1 + (costs.interleaved_rows * std::log2(std::clamp(kPageBytes / pitch, 1.0, rows))) +
           (costs.surplus_row * std::max(0.0, rows - kRowsInFlight));
  }
  return 1;
}

// Where data comes from that is not in the second-level cache, when this much passes through.
CacheLevel far_level(double bytes, const CpuTarget& target) {
  const Coefficients& costs = coefficients_for(target);
  const double lost = evicted(costs.from_l3, bytes / static_cast<double>(target.l3_bytes));
  return {std::lerp(costs.l3.line, costs.memory.line, lost), std::lerp(costs.l3.start, costs.memory.start, lost)};
}

}  // namespace

double l2_share(const Footprint& footprint, const CpuTarget& target) {
  constexpr double kWays = 8;
  return footprint.ways_needed(static_cast<double>(target.l2_bytes) / kWays) / kWays;
}

Rates rates_of(const CpuTarget& target, int vector_bytes) {
  const double narrower = vector_bytes < target.vector_bytes ? 2 : 1;
  const double multiply_adds = std::min(2.0, target.multiply_adds_per_cycle * narrower);
  const double loads = std::min(2.0, target.loads_per_cycle * narrower);
  return {multiply_adds, multiply_adds * coefficients_for(target).arithmetic_per_multiply_add, loads, loads / 2};
}

double chain_stalls(const NestShape& shape, const CpuTarget& target) {
  constexpr double kLongChain = 40;
  constexpr double kFewElements = 256;
  if (shape.longest_chain == 0 || target.mask_registers || volume(shape.sizes) < kFewElements) return 0;
  return std::pow(std::min(1.0, shape.longest_chain / kLongChain), 2);
}

double expected_trips(const NestShape& shape, const Tiling& tiling, int axis) {
  const auto tile = static_cast<double>(tiling.tile[axis]);
  const double trips = std::ceil(static_cast<double>(shape.sizes[axis]) / tile);
  if (has_rest(shape, tiling, axis)) {
    // It has only the terms that exist, but waits for their sums as long as a whole tile does.
    const int64_t vectors = ceil_div(shape.sizes[axis], tiling.tile[axis] / tiling.copies(axis));
    return std::lerp(static_cast<double>(vectors) / static_cast<double>(tiling.copies(axis)), trips, 0.25) + 0.1;
  }
  if (axis != tiling.vector_axis || !contains(shape.varying_axes, axis)) return trips;
  // Over a range of sizes the last tile is half empty, however well it fits the typical one.
  const auto extent = static_cast<double>(shape.extents[axis]);
  return std::max(trips, (extent + (tile / 2)) / tile * static_cast<double>(shape.sizes[axis]) / extent);
}

int64_t distinct_values(const NestAccess& access, const Tiling& tiling) {
  int64_t count = 1;
  int64_t step = 0;
  int64_t steps = 1;
  for (int axis : access.by_stride) {
    if (tiling.tile[axis] == 1) continue;
    const int64_t copies = tiling.copies(axis);
    const int64_t stride = std::abs(access.strides[axis]);
    if (axis == tiling.vector_axis) {
      count *= copies;
    } else if (stride < step * steps && window_span(step, steps, stride, copies) < steps * copies) {
      steps = window_span(step, steps, stride, copies);
    } else {
      count *= std::exchange(steps, copies);
      step = stride;
    }
  }
  return count * steps;
}

int64_t operand_registers(const NestAccess& lhs, const NestAccess& rhs, const Tiling& tiling, AxisSet reduction_axes) {
  const int along = tiling.vector_axis;
  const int64_t left = distinct_values(lhs, tiling);
  const int64_t right = distinct_values(rhs, tiling);
  const bool left_passes = left != right ? left > right : along == kNoAxis || !contains(lhs.axes, along);
  const NestAccess& passing = left_passes ? lhs : rhs;
  const auto taps = static_cast<int64_t>(copies(tiling, reduction_axes & ~(along == kNoAxis ? 0 : axis_bit(along))));
  const bool taps_share_values = static_cast<double>(std::max(left, right)) < copies(tiling, passing.axes);
  const bool is_reused = static_cast<double>(std::min(left, right)) < copies(tiling, ~AxisSet{0});
  const bool has_steps_in_lanes = along != kNoAxis && contains(reduction_axes, along);
  const int64_t steps = taps_share_values ? 1 : taps * (has_steps_in_lanes ? tiling.copies(along) : 1);
  if (!is_reused) return 2;
  if (steps == 1) return 1 + std::min(left, right);
  // A window's values serve several steps, and each step needs all of its own.
  const NestAccess& held = left_passes ? rhs : lhs;
  const auto in_step = static_cast<int64_t>(copies(tiling, held.axes & ~reduction_axes));
  return 1 + std::max(ceil_div(std::min(left, right), steps), in_step);
}

NestCost nest_cost(const NestShape& shape, const Tiling& tiling, const CpuTarget& target) {
  return NestModel(shape, tiling, target).run();
}

double line_cycles(double bytes, const CpuTarget& target) {
  if (bytes < 0.6 * static_cast<double>(target.l2_bytes)) return 0;
  return far_level(bytes, target).line;
}

double preload_cycles(const Footprint& block, const CpuTarget& target, double kernel_bytes) {
  const Coefficients& costs = coefficients_for(target);
  const CacheLevel level = far_level(kernel_bytes, target);
  return (block.lines * level.line * costs.preload_line) + (block.runs * level.start * costs.preload_start);
}

double streamed_row_bytes(const NestShape& shape, const Tiling& tiling, const NestAccess& access) {
  const int along = tiling.vector_axis;
  if (along == kNoAxis || !shape.is_reduction(along) || access.role != Role::kTerm || access.strides[along] != 1)
    return 0;
  PerAxis row = shape.sizes;
  for (int axis = 0; axis < shape.axis_count(); ++axis) {
    if (!contains(access.axes, axis) && shape.sizes[axis] > tiling.tile[axis]) return 0;
    if (axis != along && tiling.tile[axis] > 1) row[axis] = 1;
  }
  const double bytes = footprint(access, row).run_bytes;
  return bytes < kLeastStreamedBytes ? 0 : bytes;
}

double memory_cycles(const NestShape& shape, const Tiling& tiling, const NestAccess& access, const CpuTarget& target,
                     double kernel_bytes) {
  if (access.tensor_bytes == 0) return 0;
  // A tensor that is small beside the others is used often enough to stay.
  const double passing =
      access.is_cold ? static_cast<double>(target.l3_bytes) : std::min(kernel_bytes, 6 * access.tensor_bytes);
  if (passing < 0.6 * static_cast<double>(target.l2_bytes)) return 0;
  const Coefficients& costs = coefficients_for(target);
  const CacheLevel level = far_level(passing, target);

  // A run counts as far as it gets before the loops have started more runs than the prefetcher follows.
  const Footprint block = footprint(access, shape.sizes);
  PerAxis reached = shape.sizes;
  for (int axis : access.by_stride) reached[axis] = std::min(reached[axis], tiling.tile[axis]);
  Footprint walked = footprint(access, reached);
  for (auto axis = tiling.order.rbegin(); axis != tiling.order.rend() && walked.runs <= kPrefetchedRuns; ++axis) {
    if (!contains(access.axes, *axis) || reached[*axis] == shape.sizes[*axis]) continue;
    reached[*axis] = shape.sizes[*axis];
    walked = footprint(access, reached);
  }
  const double run_lines = std::max(1.0, walked.run_bytes / kLineBytes);
  double start = level.start * std::min(1.0, costs.short_run_share + (run_lines / 8));
  const bool is_store = access.role == Role::kStore;
  double line = level.line;
  if (tiling.prefetches && is_far(access.tensor_bytes, target)) {
    start *= block.run_bytes > kShortRunBytes ? costs.prefetched_start : costs.prefetched_short_start;
    line *= is_store ? costs.prefetched_store : costs.prefetched_load;
  }
  const Footprint tile = footprint(access, tiling.tile);
  if (is_far(access.tensor_bytes, target) || access.is_cold) {
    const double rows = std::min(kRowsInFlight, tile.runs);
    const double length = std::min(1.0, streamed_row_bytes(shape, tiling, access) / kLongStreamBytes);
    const double share = length * std::log(rows) / std::log(kRowsInFlight);
    line = std::min(line, level.line * std::lerp(1, costs.parallel_rows, share));
  }
  if (!tiling.prefetches || !is_far(access.tensor_bytes, target))
    line *= slowdown_by_rows(shape, tiling, access, costs);
  if (tile.runs > kRowsInFlight && tile.run_alignment >= kCrowdedPitchBytes)
    line += level.line * costs.crowded_row * tile.runs / tile.lines;
  const double cycles = block.lines * (line + (start / run_lines));
  return is_store ? (cycles * costs.far_store) + (block.runs * level.line * costs.lines_past_store) : cycles;
}

}  // namespace steppe::schedule::cpu
