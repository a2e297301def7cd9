// The cost model's constants, in cycles or instructions.
#pragma once

#include "kernel/target.h"

namespace steppe::schedule::cpu {

// For a cache line to reach one core, and the stall at the start of a run that no prefetcher foresaw.
struct CacheLevel {
  double line;
  double start;
};

// Data begins to fall out of a cache when what comes between two uses fills this share, and is all gone at that.
struct Eviction {
  double begins;
  double ends;
};

// The defaults are AMD's. They are fitted to the times of about 18 plans for each of 114 random convolutions on Zen 4,
// with AVX2 and with AVX-512, but for the estimates of eviction, refetching, preloading and parallel rows.
struct Coefficients {
  // The core.
  double issue_width = 4;
  double friction = 0.38;  // no unit stays busy all the time while the others work too
  double arithmetic_per_multiply_add = 1.2;
  double straddling = 1.5;  // for an access that crosses a cache line
  double shuffle = 1.7;
  double shuffle_without_masks = 5.5;  // picking lanes takes two permutes and a blend
  double scattered_lane = 0.8;
  double window_check = 18;  // counted, not fitted
  double lane_sum_round = 2.2;
  double spill = 4;
  double loop_entry = 3;
  double trimmed_margin = 0.7;
  double tile_drain = 8;
  double call = 40;

  // Masks.
  double mask_in_loop = 3.8;
  double mask_before_loop = 0.5;
  double masked_scalar = 3;
  double masked_vector = 2.7;
  double masked_vector_without_masks = 5;
  double masked_emulated = 7;  // stores and narrow loads without mask registers
  double masked_term = 0.2;
  double masked_term_without_masks = 3.4;

  // Memory.
  Eviction from_l1{0.75, 1.25};
  Eviction from_l2{0.4, 1.2};
  Eviction from_l3{0.25, 0.35};  // other cores and other programs take much of a shared cache
  CacheLevel l2{2, 0};
  CacheLevel l3{1.6, 12};
  CacheLevel memory{7.3, 60};
  double l2_store = 2.5;
  double l2_overlap = 0.2;
  CacheLevel refetched{3.6, 12};  // for what fell out of the second level
  double far_store = 0.75;
  double short_run_share = 0.2;  // short runs overlap their stalls, as the core reaches the next ones early
  // What prefetching leaves of the stall at the start of a long run and of a short one, and of each line's time.
  double prefetched_start = 0.45;
  double prefetched_short_start = 0.7;
  double prefetched_load = 1;
  double prefetched_store = 1;
  double parallel_rows = 0.85;  // what reading several long rows at once leaves of each line's time
  double memory_overlap = 0.7;
  double reused_overlap = 0.8;  // data that is used many times arrives in a burst, with little work to hide it
  double step = 60;

  // Prefetching the next block.
  double preload_overlap = 0.45;
  double preload_issue = 1;  // for each line
  double preload_burden = 1.04;
  double preload_line = 1;  // as a share of a load's
  double preload_start = 0.25;
  double preload_missed = 1;
};

const Coefficients& coefficients_for(const kernel::CpuTarget& target);

}  // namespace steppe::schedule::cpu
