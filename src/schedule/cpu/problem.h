// A flat compute as a nest, and the factors that it might pack.
#pragma once

#include <array>

#include "schedule/analysis/problem.h"
#include "schedule/cpu/nest_cost.h"

namespace steppe::schedule::cpu {

// Two axes that reach an operand only through axis * step + partner * partner_step, as output and tap do.
struct Window {
  int axis = kNoAxis;
  int partner = kNoAxis;
  int64_t step = 1;  // coprime with the partner's
  int64_t partner_step = 0;
};

// A factor of a contraction, with all that is fused into it.
struct Operand {
  ir::ScalarId value = 0;
  AxisSet axes = 0;
  NestAccess layout;  // of its main load; with made-up strides for the axes that this does not move
  std::vector<Window> windows;
  bool is_plain_load = false;
};

struct Problem : schedule::Problem {
  Problem(const ir::Graph& whole, const ir::Compute& flat, const CpuTarget& cpu, std::optional<DotUse> dot = {});

  std::shared_ptr<const ir::Compute> rewritten;  // owns the compute, if it is not the graph's
  const CpuTarget& target;
  std::vector<Operand> operands;  // two if this is one sum of products, else none
  NestShape shape;
  // Of all that pass through the caches before anything reads the results. A slice counts its whole chain's.
  double passing_bytes = 0;
  double runs = 1;  // in one launch, which is more than once for a slice
  // For a slice: the axes of the launch's grid that each operand varies with, and the share of the runs that pack it.
  std::array<uint64_t, 2> watched_axes{~uint64_t{0}, ~uint64_t{0}};
  std::array<double, 2> packing_shares{1, 1};
  std::optional<Tiling> only_tile;      // that this form is made for
  std::vector<PerAxis> spilling_tiles;  // as their machine code showed
  // Store i takes reduction i as it is, so the result can hold the partial sums.
  bool stores_plain_sums = false;
};

// The ways to see a flat compute, which are planned apart.
std::vector<Problem> problems_of(const ir::Graph& graph, const ir::Compute& flat, const CpuTarget& target);

}  // namespace steppe::schedule::cpu
