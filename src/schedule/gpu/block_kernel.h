// Kernels whose blocks multiply tiles in shared memory, by multiply-adds or on tensor cores.
#pragma once

#include "schedule/gpu/code.h"
#include "schedule/gpu/cost.h"
#include "schedule/gpu/product.h"

namespace steppe::schedule::gpu {

// For tensor cores, a row's terms lie in panels of this many words.
constexpr int kPanelWords = 16;
// For multiply-adds, each term starts four banks after the one before.
constexpr int kTermsRoundBanks = 8;

// Where a plan keeps things in its one shared buffer, in words: sums, or the terms that tensor cores take together.
struct BlockLayout {
  explicit BlockLayout(const BlockPlan& plan);

  int word_bytes;
  int vector_words;
  std::array<int, 2> in_thread{};    // rows and columns of sums
  std::array<int, 2> fragment{};     // how many of those are neighbours
  std::array<int, 2> stage_words{};  // of each side. There are two stages, so that copying overlaps multiplying.
  Expr steps;
  Expr steps_in_part;
  std::array<Expr, 2> tiles;
  Expr blocks_in_part;
  // The sums leave through the same memory, some rows in each round.
  int rounds = 1;
  int sum_pitch;
  int words;

  // For multiply-adds: how many words further each round of the banks starts, to clear the rows of the one before.
  static int skew(const BlockPlan& plan, int side);
  // How often all threads take a run, to copy a side's tile.
  static int passes(const BlockPlan& plan, int side);
};

// For the product that has the fastest axis of the first store among its columns.
std::optional<Product> product_of(const Problem& problem);

void add_block_candidates(const Problem& problem, const Product& product, std::vector<Candidate>& candidates);

// If the plan has parts, the compute must store to `part_symbol`'s place.
Lowered lower(const ir::Compute& flat, const BlockPlan& plan);
// One block does the work of all, one after the other. Needs: no parts.
void write_in_turns(Code& code, const ir::Compute& flat, const BlockPlan& plan);

}  // namespace steppe::schedule::gpu
