// The register tiles worth a closer look.
#pragma once

#include "base/arithmetic.h"
#include "schedule/cpu/nest_cost.h"

namespace steppe::schedule::cpu {

// The least count that covers `size` in as many tiles as `count` does.
inline int64_t balanced(int64_t size, int64_t count) { return ceil_div(size, ceil_div(size, count)); }

// For any nest: each axis as the vector, with the neighbours that turn strided accesses into shuffles. No orders yet.
std::vector<Tiling> general_tilings(const NestShape& shape, const CpuTarget& target);

struct RatedTiling {
  Tiling tiling;
  double cycles = 0;  // if the operands were laid out ideally
};

// For a sum of products of these operands: for each vector axis, the best few tiles that fit in the registers.
std::vector<std::vector<RatedTiling>> product_tilings(const NestShape& shape, const NestAccess& lhs,
                                                      const NestAccess& rhs, const CpuTarget& target);

// Walks `lead` by ascending address, and keeps its data still in the innermost loops where it can.
std::vector<int> loop_order(const NestShape& shape, const NestAccess& lead);

// Compiling takes about this many cycles for each instruction, spread over a couple of thousand runs.
constexpr double kCyclesPerCompiledInstruction = 20;

struct CopyCost {
  Tiling tiling;
  double cycles = 0;  // of one run, memory included
  double instructions = 0;
};

// The cheapest tiling for a nest without reductions, such as one that packs, that runs `runs` times.
CopyCost best_copy(const NestShape& shape, double runs, const CpuTarget& target, double kernel_bytes);

}  // namespace steppe::schedule::cpu
