// The choices that make a schedule, and what follows from them.
#pragma once

#include <algorithm>
#include <array>
#include <optional>

#include "base/launch.h"
#include "schedule/cpu/packing.h"

namespace steppe::schedule::cpu {

// The axes are cut into blocks. For each block: pack the operands that are packed, then run the main nest, and after
// the reduction's last block copy staged sums to the result.
struct Plan {
  Tiling tiling;   // without its order
  PerAxis blocks;  // how many are wanted along each axis
  std::array<bool, 2> packs{};
  // Whether a launch before packs all the blocks of an operand, once for the threads that need them.
  std::array<bool, 2> shares{};
  bool is_staged = false;
  // Whether the main nest prefetches what the next block needs.
  bool preloads = false;
  // Threads share the reduction in this many parts, which a second launch combines.
  int parts = 1;
  // The access whose order the main nest's loops follow, and the one that the tasks follow: an operand, or -1 for
  // the result.
  int loop_lead = -1;
  int task_lead = -1;
  int inner_reduction = kNoAxis;  // if not the one that the order would give
};

struct Layout {
  std::vector<GridAxis> grid;   // one for each axis
  std::vector<int> grid_order;  // the axes with several blocks, outermost first
  PerAxis sizes;                // of the largest block
  double tasks = 1;             // not counting parts
  double steps = 1;
  std::array<std::optional<Packing>, 2> operands;
  // One block of each reduction in scratch, or each part's whole result in a temporary.
  std::optional<Packing> sums;
  NestShape main;
  Tiling tiling;
  int64_t scratch_bytes = 0;
  std::vector<const NestAccess*> preloaded;  // of the problem

  // Whether the tensors of an operand, or for -1 those of the stores, reach the cache before they are needed.
  bool preloads(int operand) const { return std::ranges::count(preloaded, operand, &NestAccess::operand) != 0; }
};

// Gives nothing for choices that do not go together.
std::optional<Layout> lay_out(const Problem& problem, const Plan& plan);
// The same with these blocks, however much scratch they need.
std::optional<Layout> lay_out_blocks(const Problem& problem, const Plan& plan, std::vector<GridAxis> grid);

struct PlanCost {
  double cycles = 0;  // from start to end
  double score = 0;   // with the time to compile
  int threads = 1;
  // The cycles of all threads together, by what they go to.
  double computing = 0;
  double waiting = 0;
  double copying = 0;
};

PlanCost plan_cost(const Problem& problem, const Plan& plan, const Layout& layout);

// Threads that each update a short piece of the same rows take lines from each other, as prefetchers run past the cut.
bool cuts_updated_rows(const NestShape& shape, int axis, int64_t block);

// How many different blocks data has that varies with these axes.
double blocks_of(const Layout& layout, AxisSet axes);
// How often data that varies with these axes changes from one step to the next.
double changes_of(const Layout& layout, AxisSet axes);

}  // namespace steppe::schedule::cpu
