// What one run of a nest costs, in cycles of one core.
#pragma once

#include <algorithm>

#include "kernel/target.h"
#include "schedule/cpu/coefficients.h"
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

// Of a multiply-add, on all recent x86 cores.
constexpr double kArithmeticLatency = 4;

// How many different vectors or scalars of a tile an access touches.
int64_t distinct_values(const Access& access, const Tiling& tiling);

// That a tile of products needs for its operands. One's values stay in registers while the other's pass through.
int64_t operand_registers(const Access& lhs, const Access& rhs, const Tiling& tiling, AxisSet reduction_axes);

inline bool is_far(double tensor_bytes, const CpuTarget& target) {
  return tensor_bytes > 2 * static_cast<double>(target.l2_bytes);
}

struct NestCost {
  double cycles = 0;        // with all its data in the second-level cache
  double instructions = 0;  // of code
};

NestCost nest_cost(const NestShape& shape, const Tiling& tiling, const CpuTarget& target);

// What bringing one access's data into that cache costs, in a kernel that touches `kernel_bytes` in all.
double memory_cycles(const NestShape& shape, const Tiling& tiling, const Access& access, const CpuTarget& target,
                     double kernel_bytes);

// Two kinds of work that run at once, where `exposed` of the shorter one is not hidden.
inline double overlap(double first, double second, double exposed) {
  return std::max(first, second) + (exposed * std::min(first, second));
}

}  // namespace steppe::schedule::cpu
