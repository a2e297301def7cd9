// The cost model's constants, in cycles or instructions.
#pragma once

#include <functional>
#include <span>

#include "kernel/target.h"
#include "schedule/analysis/machine.h"

namespace steppe::schedule::cpu {

// For a cache line to reach one core, and the stall at the start of a run that no prefetcher foresaw.
struct CacheLevel {
  double line;
  double start;
};

// All are doubles, so that `bench/fit_costs.py` can take them as a list.
struct Coefficients {
  // The core.
  double issue_width;
  double friction;  // no unit stays busy all the time while the others work too
  double arithmetic_per_multiply_add;
  double straddling;  // for an access that crosses a cache line
  double shuffle;
  double shuffle_without_masks;  // picking lanes takes two permutes and a blend
  double scattered_lane;
  double window_check;
  double lane_sum_round;
  double spill;
  double loop_entry;
  double trimmed_margin;
  double tile_drain;
  double call;

  // Masks.
  double mask_in_loop;
  double mask_before_loop;
  double masked_scalar;
  double masked_vector;
  double masked_vector_without_masks;
  double masked_emulated;  // stores and narrow loads without mask registers
  double masked_term;
  double masked_term_without_masks;

  // Memory.
  Eviction from_l1;
  Eviction from_l2;
  Eviction from_l3;  // other cores and other programs take much of a shared cache
  CacheLevel l2;
  CacheLevel l3;
  CacheLevel memory;
  double l2_store;
  double l2_overlap;
  CacheLevel refetched;  // for what fell out of the second level
  double far_store;
  double lines_past_store;  // that prefetchers take from another block at the end of each stored run
  double short_run_share;   // short runs overlap their stalls, as the core reaches the next ones early
  // What prefetching leaves of the stall at the start of a long run and of a short one, and of each line's time.
  double prefetched_start;
  double prefetched_short_start;
  double prefetched_load;
  double prefetched_store;
  double parallel_rows;     // what reading several long rows at once leaves of each line's time
  double interleaved_rows;  // what each doubling of the rows that are read at once from one page adds to it
  double surplus_row;       // and each row that is read at once beyond those that can be in flight
  double crowded_row;       // the lines that each row of a tile costs besides, where many fall into few sets
  double memory_overlap;
  double reused_overlap;  // data that is used many times arrives in a burst, with little work to hide it
  double step;

  // Prefetching the next block.
  double preload_overlap;
  double preload_issue;  // for each line
  double preload_burden;
  double preload_line;  // as a share of a load's
  double preload_start;
  double preload_missed;

  // Threads.
  double barrier;    // waking a second one and waiting for it
  double last_task;  // the share of a task by which the last one ends late

  // An estimate: each further thread's mailbox is one more line to fetch from another core.
  double barrier_among(int threads) const { return barrier + (300 * (threads - 2)); }
};

const Coefficients& coefficients_for(const kernel::CpuTarget& target);

// For fitting: what `price` gives while this thread has these coefficients for every target.
double with_coefficients(std::span<const double> values, const std::function<double()>& price);

}  // namespace steppe::schedule::cpu
