// The cost model's constants, in cycles or instructions. They are fitted to the times of about 18 plans for each of 114
// random convolutions on Zen 4, with AVX2 and with AVX-512.
#pragma once

namespace steppe::schedule::cpu {

// For a cache line to reach one core, and the stall at the start of a run that no prefetcher foresaw.
struct CacheLevel {
  double line;
  double start;
};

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
  double l2_line = 2;
  double l2_store = 2.5;
  double l2_overlap = 0.2;
  double crowded_line = 3.6;
  CacheLevel l3{1.6, 12};
  CacheLevel memory{7.3, 60};
  double far_store = 0.75;
  double short_run_share = 0.2;  // short runs overlap their stalls, as the core reaches the next ones early
  double prefetched_share = 0.45;
  double memory_overlap = 0.7;
  double reused_overlap = 0.8;  // data that is used many times arrives in a burst, with little work to hide it
  double usable_l2 = 0.3;
  double overfull_l2 = 0.3;
  double step = 60;
};

constexpr Coefficients kCost;

}  // namespace steppe::schedule::cpu
