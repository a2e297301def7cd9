// `bench/fit_costs.py` rewrites the numbers of these tables.
#include "schedule/cpu/coefficients.h"

#include <cstring>

#include "base/error.h"

namespace steppe::schedule::cpu {
namespace {

// Fitted to bench/costs/amd.csv. `lines_past_store` and `crowded_row` are estimates that were checked against it.
constexpr Coefficients kAmd{
    .issue_width = 5.97,
    .friction = 1.04,
    .arithmetic_per_multiply_add = 2,
    .straddling = 0.68,
    .shuffle = 1.64,
    .shuffle_without_masks = 6.65,
    .scattered_lane = 0.499,
    .window_check = 18,
    .lane_sum_round = 1.71,
    .spill = 6.76,
    .loop_entry = 0.998,
    .trimmed_margin = 0.666,
    .tile_drain = 0.833,
    .call = 46.7,
    .mask_in_loop = 2.58,
    .mask_before_loop = 0.424,
    .masked_scalar = 1.66,
    .masked_vector = 6.71,
    .masked_vector_without_masks = 5.85,
    .masked_emulated = 4.57,
    .masked_term = 0.215,
    .masked_term_without_masks = 4.23,
    .from_l1 = {0.336, 2.43},
    .from_l2 = {0.533, 3.08},
    .from_l3 = {0.188, 1.48},
    .l2 = {2.28, 0},
    .l3 = {1.69, 8.62},
    .memory = {15.1, 67.4},
    .l2_store = 2.14,
    .l2_overlap = 0.212,
    .refetched = {1.82, 9.22},
    .far_store = 0.822,
    .lines_past_store = 3,
    .short_run_share = 0.109,
    .prefetched_start = 0.315,
    .prefetched_short_start = 0.689,
    .prefetched_load = 1,
    .prefetched_store = 0.997,
    .parallel_rows = 0.649,
    .interleaved_rows = 0.165,
    .surplus_row = 0.0162,
    .crowded_row = 0.5,
    .memory_overlap = 0.602,
    .reused_overlap = 0.704,
    .step = 72.7,
    .preload_overlap = 0.269,
    .preload_issue = 0.969,
    .preload_burden = 1,
    .preload_line = 0.894,
    .preload_start = 0.317,
    .preload_missed = 1,
    .barrier = 12500,
    .last_task = 0.0979,
};

// Fitted to about 11 plans for each of some 400 convolutions and products on Skylake, whose times are not kept. Those
// of preloading, of rows, of stored runs and of threads are estimates.
constexpr Coefficients kIntel{
    .issue_width = 4,
    .friction = 1,
    .arithmetic_per_multiply_add = 1.2,
    .straddling = 1.1,
    .shuffle = 1.7,
    .shuffle_without_masks = 4.8,
    .scattered_lane = 1,
    .window_check = 18,
    .lane_sum_round = 2.3,
    .spill = 9.6,
    .loop_entry = 3.9,
    .trimmed_margin = 0.44,
    .tile_drain = 5.1,
    .call = 40,
    .mask_in_loop = 2.4,
    .mask_before_loop = 0.27,
    .masked_scalar = 2,
    .masked_vector = 1.9,
    .masked_vector_without_masks = 6.9,
    .masked_emulated = 7,
    .masked_term = 0.48,
    .masked_term_without_masks = 3.4,
    .from_l1 = {0.7, 1.4},
    .from_l2 = {0.42, 1.2},
    .from_l3 = {0.11, 0.48},
    .l2 = {1.3, 0},
    .l3 = {1.3, 23},
    .memory = {10, 60},
    .l2_store = 3.6,
    .l2_overlap = 0.39,
    .refetched = {3.3, 7.9},
    .far_store = 0.79,
    .lines_past_store = 3,
    .short_run_share = 0.19,
    .prefetched_start = 0.46,
    .prefetched_short_start = 0.55,
    .prefetched_load = 0.74,
    .prefetched_store = 0.71,
    .parallel_rows = 0.65,
    .interleaved_rows = 0.165,
    .surplus_row = 0.001,
    .crowded_row = 0.5,
    .memory_overlap = 0.55,
    .reused_overlap = 0.87,
    .step = 60,
    .preload_overlap = 0.23,
    .preload_issue = 1.3,
    .preload_burden = 1.02,
    .preload_line = 0.67,
    .preload_start = 0.52,
    .preload_missed = 0.6,
    .barrier = 9000,
    .last_task = 0.15,
};

thread_local const Coefficients* on_trial = nullptr;

}  // namespace

const Coefficients& coefficients_for(const kernel::CpuTarget& target) {
  return on_trial != nullptr ? *on_trial : target.is_intel ? kIntel : kAmd;
}

double with_coefficients(std::span<const double> values, const std::function<double()>& price) {
  Coefficients costs{};
  STEPPE_INVARIANT(values.size_bytes() == sizeof costs);
  std::memcpy(static_cast<void*>(&costs), values.data(), sizeof costs);
  on_trial = &costs;
  const double cycles = price();
  on_trial = nullptr;
  return cycles;
}

}  // namespace steppe::schedule::cpu
