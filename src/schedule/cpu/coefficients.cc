#include "schedule/cpu/coefficients.h"

namespace steppe::schedule::cpu {

namespace {

constexpr Coefficients kAmd;

// Fitted to the times of about 11 plans for each of some 400 convolutions and products on Skylake, with AVX-512 and
// AVX2. Those of preloading are estimates within the range of two fits, and that of parallel rows is one too.
constexpr Coefficients kIntel{
    .friction = 1,
    .straddling = 1.1,
    .shuffle_without_masks = 4.8,
    .scattered_lane = 1,
    .lane_sum_round = 2.3,
    .spill = 9.6,
    .loop_entry = 3.9,
    .trimmed_margin = 0.44,
    .tile_drain = 5.1,
    .mask_in_loop = 2.4,
    .mask_before_loop = 0.27,
    .masked_scalar = 2,
    .masked_vector = 1.9,
    .masked_vector_without_masks = 6.9,
    .masked_term = 0.48,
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
    .memory_overlap = 0.55,
    .reused_overlap = 0.87,
    .preload_overlap = 0.23,
    .preload_issue = 1.3,
    .preload_burden = 1.02,
    .preload_line = 0.67,
    .preload_start = 0.52,
    .preload_missed = 0.6,
};

}  // namespace

const Coefficients& coefficients_for(const kernel::CpuTarget& target) { return target.is_intel ? kIntel : kAmd; }

}  // namespace steppe::schedule::cpu
