#include "schedule/cpu/nest_cost.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>

#include "schedule/cpu/access_pattern.h"
#include "schedule/cpu/border_share.h"

namespace steppe::schedule::cpu {
namespace {

using Role = Access::Role;

// Hardware prefetchers follow about this many runs at once.
constexpr double kPrefetchedRuns = 24;

// Instructions, by the unit that runs them.
struct Mix {
  double multiply_adds = 0;
  double arithmetic = 0;
  double loads = 0;
  double stores = 0;
  double scalar = 0;

  double instructions() const { return multiply_adds + arithmetic + loads + stores + scalar; }
  double cycles(const Rates& rates) const {
    const double busiest =
        std::max({multiply_adds / rates.multiply_adds, (multiply_adds + arithmetic) / rates.arithmetic,
                  loads / rates.loads, stores / rates.stores});
    return std::max(busiest, instructions() / kCost.issue_width) +
           (kCost.friction * (instructions() - multiply_adds) / kCost.issue_width);
  }
};

double copies(const Tiling& tiling, AxisSet axes) {
  double count = 1;
  for (int axis = 0; axis < std::ssize(tiling.tile); ++axis) {
    if (tiling.tile[axis] > 1 && contains(axes, axis)) count *= static_cast<double>(tiling.copies(axis));
  }
  return count;
}

class NestModel {
 public:
  NestModel(const NestShape& shape, const Tiling& tiling, const CpuTarget& target)
      : shape_(shape), tiling_(tiling), target_(target), rates_(rates_of(target, tiling.lanes * shape.widest_bytes)) {
    for (int axis : tiling.order) {
      const auto trips = static_cast<double>(ceil_div(shape.sizes[axis], tiling.tile[axis]));
      if (trips == 1) continue;
      if (shape.is_reduction(axis)) {
        loop_entries_ += steps_;
        steps_ *= trips;
        inner_reduction_ = axis;
      } else {
        output_loop_entries_ += tiles_;
        tiles_ *= trips;
        inner_output_ = axis;
      }
    }
  }

  NestCost run() const {
    const AxisSet vector_axis = tiling_.vector_axis == kNoAxis ? 0 : axis_bit(tiling_.vector_axis);
    const double outputs = copies(tiling_, ~shape_.reduction_axes);
    const double accumulators = copies(tiling_, tiling_.accumulator_axes(shape_.reduction_axes));
    const double points = copies(tiling_, ~AxisSet{0});

    const BorderShare share = border_share(shape_, tiling_, true);
    Mix tile{.arithmetic = accumulators * shape_.reductions / 2, .scalar = 3};
    Mix step{.scalar = 3};
    (shape_.multiplies ? step.multiply_adds : step.arithmetic) = points * shape_.reductions * share.emitted;
    for (const Access& access : shape_.accesses)
      add(access, access.role == Role::kTerm || shape_.is_scan ? step : tile);
    for (const Work& work : shape_.work) {
      (work.is_in_term ? step : tile).arithmetic +=
          work.cost * copies(tiling_, work.is_in_term ? work.axes : work.axes & ~shape_.reduction_axes);
    }
    if ((vector_axis & shape_.reduction_axes) != 0) {
      const int rounds = std::countr_zero(static_cast<unsigned>(tiling_.lanes));
      tile.arithmetic += shape_.reductions * (accumulators + (kCost.lane_sum_round * rounds * outputs));
    }

    const bool has_masks = share.masked_axes != 0 ||
                           (vector_axis != 0 && shape_.sizes[tiling_.vector_axis] < tiling_.tile[tiling_.vector_axis]);
    const double mask_registers = has_masks && !target_.mask_registers ? 1 : 0;
    const double spills = std::max(0.0, registers_needed(accumulators) + mask_registers - target_.vector_registers);
    step.stores += spills * kCost.spill / 3;
    step.loads += spills * kCost.spill / 3;

    const double latency = kArithmeticLatency * points / accumulators * (shape_.is_ordered ? 2 : 1);
    NestCost step_cost = with_borders(step, true, share);
    step_cost.cycles = std::max(step_cost.cycles, latency);
    const NestCost tile_cost = with_borders(tile, false, border_share(shape_, tiling_, false));

    const double loops =
        (loop_entries_ * (kCost.loop_entry + (kCost.trimmed_margin * share.trimmed_margins))) + kCost.tile_drain;
    const double reduction = shape_.reductions == 0 ? 0 : ((steps_ * step_cost.cycles) + loops) * share.visited;
    const double core = (tiles_ * (reduction + tile_cost.cycles)) + (output_loop_entries_ * kCost.loop_entry);
    return {kCost.call + overlap(core, l2_cycles(share.visited), kCost.l2_overlap),
            tile_cost.instructions + (shape_.reductions == 0 ? 0 : step_cost.instructions)};
  }

 private:
  double registers_needed(double accumulators) const {
    std::array<const Access*, 2> operands{};
    double temporaries = 0;
    for (const Access& access : shape_.accesses) {
      if (access.operand < 0) continue;
      operands[access.operand] = &access;
      temporaries += tiling_.vector_axis != kNoAxis && std::abs(access.strides[tiling_.vector_axis]) > 1 ? 3 : 0;
    }
    if (operands[0] == nullptr || operands[1] == nullptr) return (accumulators + 2) * shape_.reductions;
    return accumulators + temporaries +
           static_cast<double>(operand_registers(*operands[0], *operands[1], tiling_, shape_.reduction_axes));
  }

  bool is_aligned(const Access& access, int lanes) const {
    int64_t bits = access.offset;
    for (int axis : access.by_stride) {
      if (axis != tiling_.vector_axis && shape_.sizes[axis] > 1 && tiling_.tile[axis] % lanes != 0)
        bits |= access.strides[axis];
    }
    return bits % lanes == 0 && access.planes == 1;
  }

  void add(const Access& access, Mix& mix) const {
    using enum AccessPattern::Kind;
    const int along = tiling_.vector_axis;
    if (add_through_window(access, mix)) return;
    const int64_t stride = along == kNoAxis ? 0 : access.strides[along];
    int64_t neighbours = 1;
    for (int axis : access.by_stride) {
      if (axis != along && std::abs(access.strides[axis]) == 1) neighbours = std::max(neighbours, tiling_.tile[axis]);
    }
    const bool is_divided = along != kNoAxis && contains(access.divided, along);
    const AccessPattern pattern = access_pattern(is_divided ? std::numeric_limits<int>::max() : stride,
                                                 is_divided ? 1 : neighbours, tiling_.lanes);
    const double groups = static_cast<double>(distinct_values(access, tiling_)) / pattern.rows;
    const bool is_store = access.role == Role::kStore;

    double each = 1;
    if (pattern.kind != kUniform && pattern.kind != kScattered) {
      const int width =
          pattern.kind == kTransposed ? static_cast<int>(std::bit_ceil(unsigned(pattern.rows))) : tiling_.lanes;
      // An access that straddles two cache lines takes two turns.
      if (!is_aligned(access, width) || (pattern.kind == kTransposed && stride % width != 0)) {
        each += kCost.straddling * width * access.bytes / kLineBytes;
      }
      const bool is_masked = (pattern.has_holes && is_store) || shape_.sizes[along] < tiling_.tile[along];
      if (is_masked)
        mix.scalar += groups * pattern.accesses * masked_cost(access) / static_cast<double>(2 * tiling_.copies(along));
    }
    const double per_shuffle =
        pattern.kind == kInterleaved && !target_.mask_registers ? kCost.shuffle_without_masks : kCost.shuffle;
    mix.arithmetic += groups * ((pattern.shuffles * per_shuffle) + (is_divided ? 16 : 0));
    if (pattern.kind == kScattered) each = kCost.scattered_lane * rates_.loads;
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

  bool add_through_window(const Access& access, Mix& mix) const {
    const int along = tiling_.vector_axis;
    if (access.shifts.empty() || along == kNoAxis || !contains(access.divided, along)) return false;
    const double drift = drift_along(access.shifts, along, shape_.extents[along]) +
                         static_cast<double>(std::abs(access.fixed_strides[along]));
    const int vectors = window_vectors(drift, tiling_.lanes, access.bytes, target_);
    if (vectors == 0 || shape_.sizes[along] < tiling_.tile[along]) return false;
    const double values = copies(tiling_, access.axes);
    mix.loads += values * vectors * (1 + (kCost.straddling * tiling_.lanes * access.bytes / kLineBytes));
    mix.arithmetic +=
        values * kCost.shuffle * (target_.mask_registers ? vectors - (vectors > 1 ? 1 : 0) : (2 * vectors) - 1);
    mix.arithmetic += copies(tiling_, picking_axes(access.shifts, along)) * kCost.window_check;
    return true;
  }

  double masked_cost(const Access& access) const {
    if (target_.mask_registers) return kCost.masked_vector;
    return access.bytes < 4 || access.role == Role::kStore ? kCost.masked_emulated : kCost.masked_vector_without_masks;
  }

  NestCost with_borders(const Mix& interior, bool is_in_term, const BorderShare& share) const {
    if (share.masked_axes == 0) return {interior.cycles(rates_), interior.instructions()};
    Mix border = interior;
    const int inner = is_in_term ? inner_reduction_ : inner_output_;
    const bool varies_inside = inner == kNoAxis || contains(share.masked_axes, inner);
    border.arithmetic += share.masks * (varies_inside ? kCost.mask_in_loop : kCost.mask_before_loop);
    for (const Access& access : shape_.accesses) {
      if ((access.role == Role::kTerm) != is_in_term || (access.guarded & share.masked_axes) == 0) continue;
      const auto values = static_cast<double>(distinct_values(access, tiling_));
      const int64_t stride = tiling_.vector_axis == kNoAxis ? 0 : std::abs(access.strides[tiling_.vector_axis]);
      const double each =
          stride == 0 ? kCost.masked_scalar : masked_cost(access) * static_cast<double>(std::min<int64_t>(stride, 4));
      // Each further border's mask is combined with the first.
      border.scalar += values * each * std::max(1.0, (share.masked_dimensions + 1) / 2);
    }
    if (share.is_strict) {
      border.arithmetic +=
          copies(tiling_, ~AxisSet{0}) * (target_.mask_registers ? kCost.masked_term : kCost.masked_term_without_masks);
    }
    if (!tiling_.splits_borders || (!is_in_term && shape_.reductions > 0)) {
      return {border.cycles(rates_), border.instructions()};
    }
    const double test = varies_inside ? share.masked_margins / 2 : 0;
    return {test + std::lerp(border.cycles(rates_), interior.cycles(rates_), share.interior),
            border.instructions() + interior.instructions()};
  }

  // The traffic between the two private caches. A pass is one tile's whole reduction; a sweep is the innermost output
  // loop's passes, which share lines if one pass fits in the first level.
  double l2_cycles(double visited) const {
    PerAxis pass = shape_.sizes;
    for (int axis = 0; axis < shape_.axis_count(); ++axis) {
      if (!shape_.is_reduction(axis)) pass[axis] = std::min(pass[axis], tiling_.tile[axis]);
    }
    PerAxis sweep = pass;
    double passes = 1;
    if (inner_output_ != kNoAxis) {
      sweep[inner_output_] = shape_.sizes[inner_output_];
      passes = static_cast<double>(ceil_div(sweep[inner_output_], pass[inner_output_]));
    }
    const double way_bytes = static_cast<double>(target_.l1_bytes) / target_.l1_ways;
    double pass_ways = 0;
    double sweep_ways = 0;
    double lines_if_none_stay = 0;
    double lines_if_pass_stays = 0;
    double lines_if_sweep_stays = 0;
    for (const Access& access : shape_.accesses) {
      const Footprint in_pass = footprint(access, pass);
      const Footprint in_sweep = footprint(access, sweep);
      const Footprint in_block = footprint(access, shape_.sizes);
      const double weight = access.role == Role::kStore ? kCost.l2_store : access.role == Role::kTerm ? visited : 1;
      const bool is_crowded = in_block.ways_needed(static_cast<double>(target_.l2_bytes) / 8) > 8;
      const auto cycles = [&](double lines) {
        const double again = std::max(0.0, lines - in_block.lines);
        return weight * ((lines * kCost.l2_line) + (is_crowded ? again * kCost.crowded_line : 0));
      };
      pass_ways += in_pass.ways_needed(way_bytes);
      sweep_ways += in_sweep.ways_needed(way_bytes);
      lines_if_none_stay += cycles(in_pass.lines * tiles_);
      lines_if_pass_stays += cycles(in_sweep.lines * tiles_ / passes);
      const bool is_small = in_block.ways_needed(way_bytes) < target_.l1_ways / 4.0;
      lines_if_sweep_stays += cycles(is_small ? in_block.lines : in_sweep.lines * tiles_ / passes);
    }
    if (sweep_ways < target_.l1_ways) return lines_if_sweep_stays;
    const double overflow = std::clamp((2 * pass_ways / target_.l1_ways) - 1.5, 0.0, 1.0);
    return std::lerp(lines_if_pass_stays, lines_if_none_stay, overflow);
  }

  const NestShape& shape_;
  const Tiling& tiling_;
  const CpuTarget& target_;
  Rates rates_;
  double tiles_ = 1;
  double steps_ = 1;  // of one tile's reduction
  double loop_entries_ = 0;
  double output_loop_entries_ = 0;
  int inner_output_ = kNoAxis;
  int inner_reduction_ = kNoAxis;
};

}  // namespace

Rates rates_of(const CpuTarget& target, int vector_bytes) {
  const double narrower = vector_bytes < target.vector_bytes ? 2 : 1;
  const double multiply_adds = std::min(2.0, target.multiply_adds_per_cycle * narrower);
  const double loads = std::min(2.0, target.loads_per_cycle * narrower);
  return {multiply_adds, multiply_adds * kCost.arithmetic_per_multiply_add, loads, loads / 2};
}

int64_t distinct_values(const Access& access, const Tiling& tiling) {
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

int64_t operand_registers(const Access& lhs, const Access& rhs, const Tiling& tiling, AxisSet reduction_axes) {
  const int along = tiling.vector_axis;
  const int64_t left = distinct_values(lhs, tiling);
  const int64_t right = distinct_values(rhs, tiling);
  const bool left_passes = left != right ? left > right : along == kNoAxis || !contains(lhs.axes, along);
  const Access& passing = left_passes ? lhs : rhs;
  const auto taps = static_cast<int64_t>(copies(tiling, reduction_axes & ~(along == kNoAxis ? 0 : axis_bit(along))));
  const bool taps_share_values = static_cast<double>(std::max(left, right)) < copies(tiling, passing.axes);
  const bool is_reused = static_cast<double>(std::min(left, right)) < copies(tiling, ~AxisSet{0});
  const bool has_steps_in_lanes = along != kNoAxis && contains(reduction_axes, along);
  const int64_t steps = taps_share_values ? 1 : taps * (has_steps_in_lanes ? tiling.copies(along) : 1);
  return 1 + (is_reused ? ceil_div(std::min(left, right), steps) : 1);
}

NestCost nest_cost(const NestShape& shape, const Tiling& tiling, const CpuTarget& target) {
  return NestModel(shape, tiling, target).run();
}

double memory_cycles(const NestShape& shape, const Tiling& tiling, const Access& access, const CpuTarget& target,
                     double kernel_bytes) {
  if (access.tensor_bytes == 0) return 0;
  const auto fits = [&](int64_t cache) {
    return kernel_bytes < 0.6 * static_cast<double>(cache) || access.tensor_bytes < 0.1 * static_cast<double>(cache);
  };
  if (fits(target.l2_bytes)) return 0;
  // Other cores and other programs take much of a shared cache.
  const CacheLevel level = fits(target.l3_bytes / 2) ? kCost.l3 : kCost.memory;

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
  double start = level.start * std::min(1.0, kCost.short_run_share + (run_lines / 8));
  // Prefetching runs on past the end of a short run, where it helps little.
  if (tiling.prefetches && is_far(access.tensor_bytes, target) && block.run_bytes > 1024)
    start *= kCost.prefetched_share;
  return block.lines * (level.line + (start / run_lines)) * (access.role == Role::kStore ? kCost.far_store : 1);
}

}  // namespace steppe::schedule::cpu
