// What one run of a nest costs, in cycles of one core.
#pragma once

#include "kernel/target.h"
#include "schedule/cpu/nest_shape.h"

namespace steppe::schedule::cpu {

using kernel::CpuTarget;

// Per cycle, at some vector width.
struct Rates {
  double multiply_adds;
  double arithmetic;
  double loads;
  double stores;
};

Rates rates_of(const CpuTarget& target, int vector_bytes);

// Both x86 vendors issue at least this many instructions in a cycle, and take this long for a multiply-add.
constexpr double kIssueWidth = 4;
constexpr double kArithmeticLatency = 4;

// How many different vectors or scalars of a tile an access touches.
int64_t distinct_values(const Access& access, const Tiling& tiling);

struct NestCost {
  double cycles = 0;        // with all its data in the second-level cache
  double instructions = 0;  // of code
};

NestCost nest_cost(const NestShape& shape, const Tiling& tiling, const CpuTarget& target);

// What bringing one access's data into that cache costs, in a kernel that touches `kernel_bytes` in all.
double memory_cycles(const NestShape& shape, const Tiling& tiling, const Access& access, const CpuTarget& target,
                     double kernel_bytes);

// Arithmetic and memory traffic overlap, but not fully.
double overlap(double first, double second);

}  // namespace steppe::schedule::cpu
