// The cost model's constants, in cycles or instructions. They are fitted to timings of plans for random convolutions.
#pragma once

namespace steppe::schedule::cpu {

// For a cache line to reach one core, and the stall at the start of a run that no prefetcher foresaw.
struct CacheLevel {
  double line;
  double start;
};

struct Coefficients {
  // The core.
  double issue_width = 3.5;
  double friction = 0.25;  // no unit stays busy all the time while the others work too
  double arithmetic_per_multiply_add = 1.2;
  double straddling = 1.8;  // for an access that crosses a cache line
  double shuffle = 1.6;
  double shuffle_without_masks = 4;  // picking lanes takes two permutes and a blend
  double scattered_lane = 0.7;
  double lane_sum_round = 2.2;
  double spill = 4;
  double loop_entry = 3;
  double trimmed_margin = 0.7;
  double tile_drain = 8;
  double call = 40;

  // Masks.
  double mask_in_loop = 3.5;
  double mask_before_loop = 0.6;
  double masked_scalar = 3;
  double masked_vector = 1.7;
  double masked_vector_without_masks = 3;
  double masked_emulated = 7.5;  // stores and narrow loads without mask registers
  double masked_term = 0.2;
  double masked_term_without_masks = 3;

  // Memory.
  double l2_line = 2;
  double l2_store = 2.2;
  double l2_overlap = 0.25;
  double crowded_line = 3.6;
  CacheLevel l3{2.2, 12};
  CacheLevel memory{7.7, 70};
  double far_store = 0.85;
  double short_run_share = 0.17;  // short runs overlap their stalls, as the core reaches the next ones early
  double prefetched_share = 0.5;
  double memory_overlap = 0.55;
  double reused_overlap = 0.75;  // data that is used many times arrives in a burst, with little work to hide it
  double usable_l2 = 0.3;
  double overfull_l2 = 0.3;
  double step = 60;
  double copy = 1;  // a copy has no arithmetic to hide its stalls behind
};

inline Coefficients kCost;

}  // namespace steppe::schedule::cpu
