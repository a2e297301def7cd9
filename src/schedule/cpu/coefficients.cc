// `bench/fit_costs.py` rewrites the numbers of these tables.
#include "schedule/cpu/coefficients.h"

#include <cstring>

#include "base/error.h"

namespace steppe::schedule::cpu {
namespace {

// Fitted to bench/costs/amd.csv.
constexpr Coefficients kAmd{
    .issue_width = 7.5,
    .friction = 1.31,
    .arithmetic_per_multiply_add = 2.82,
    .straddling = 0.631,
    .shuffle = 2.09,
    .shuffle_without_masks = 7.93,
    .scattered_lane = 0.463,
    .window_check = 18,
    .lane_sum_round = 2.22,
    .spill = 6.26,
    .loop_entry = 0.981,
    .trimmed_margin = 0.661,
    .tile_drain = 0.828,
    .call = 47,
    .mask_in_loop = 3.22,
    .mask_before_loop = 0.45,
    .masked_scalar = 1.92,
    .masked_vector = 7.23,
    .masked_vector_without_masks = 6.32,
    .masked_emulated = 4.95,
    .masked_term = 0.213,
    .masked_term_without_masks = 4.26,
    .from_l1 = {0.314, 2.37},
    .from_l2 = {0.539, 2.97},
    .from_l3 = {0.18, 1.53},
    .l2 = {2.27, 0},
    .l3 = {1.95, 8.52},
    .memory = {15.4, 70.3},
    .l2_store = 2.01,
    .l2_overlap = 0.21,
    .refetched = {1.85, 9.16},
    .far_store = 0.881,
    .short_run_share = 0.133,
    .prefetched_start = 0.261,
    .prefetched_short_start = 0.633,
    .prefetched_load = 1,
    .prefetched_store = 0.998,
    .parallel_rows = 0.631,
    .interleaved_rows = 0.165,
    .surplus_row = 0.0141,
    .memory_overlap = 0.525,
    .reused_overlap = 0.662,
    .step = 72.1,
    .preload_overlap = 0.237,
    .preload_issue = 0.938,
    .preload_burden = 1,
    .preload_line = 0.891,
    .preload_start = 0.339,
    .preload_missed = 1,
    .barrier = 12300,
    .last_task = 0.0989,
};

// Fitted to about 11 plans for each of some 400 convolutions and products on Skylake, whose times are not kept. Those
// of preloading, of rows and of threads are estimates.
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
    .short_run_share = 0.19,
    .prefetched_start = 0.46,
    .prefetched_short_start = 0.55,
    .prefetched_load = 0.74,
    .prefetched_store = 0.71,
    .parallel_rows = 0.65,
    .interleaved_rows = 0.3,
    .surplus_row = 0.001,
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
  std::memcpy(&costs, values.data(), sizeof costs);
  on_trial = &costs;
  const double cycles = price();
  on_trial = nullptr;
  return cycles;
}

}  // namespace steppe::schedule::cpu
