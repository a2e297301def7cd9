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

// The share by which a nest's arithmetic takes longer, as the core looks too few instructions ahead to overlap one
// vector's long chain with the next one's. Measured with AVX2 on Zen 3, and so 0 with AVX-512.
double chain_stalls(const NestShape& shape, const CpuTarget& target);

// How many different vectors or scalars of a tile an access touches.
int64_t distinct_values(const NestAccess& access, const Tiling& tiling);

// That a tile of products needs for its operands. One's values stay in registers while the other's pass through.
int64_t operand_registers(const NestAccess& lhs, const NestAccess& rhs, const Tiling& tiling, AxisSet reduction_axes);

inline bool is_far(double tensor_bytes, const CpuTarget& target) {
  return tensor_bytes > 2 * static_cast<double>(target.l2_bytes);
}

struct NestCost {
  double cycles = 0;        // with all its data in the second-level cache
  double instructions = 0;  // of code
  double refetching = 0;    // cycles for what falls out of that cache between two uses
};

NestCost nest_cost(const NestShape& shape, const Tiling& tiling, const CpuTarget& target);

// For each line of a footprint that fell out of the second-level cache.
inline double refetch_cycles(const Footprint& footprint, const Coefficients& costs) {
  return costs.refetched.line + (costs.refetched.start * footprint.runs / footprint.lines);
}

// The share of the second-level cache that a footprint takes, with the sets that its strides leave unused.
double l2_share(const Footprint& footprint, const CpuTarget& target);

// What bringing one access's data into that cache costs, in a kernel that touches `kernel_bytes` in all.
double memory_cycles(const NestShape& shape, const Tiling& tiling, const NestAccess& access, const CpuTarget& target,
                     double kernel_bytes);

// For each line of a long run to reach one core, when this much data passes through the caches.
double line_cycles(double bytes, const CpuTarget& target);

// How many tiles a block has along an axis.
double expected_trips(const NestShape& shape, const Tiling& tiling, int axis);

// The hardware is ahead for nearly all of such a run.
constexpr double kLongStreamBytes = 8192;

// If a load reads long rows once, with the lanes along what is summed: the bytes that each row of the tile walks. Else
// 0.
double streamed_row_bytes(const NestShape& shape, const Tiling& tiling, const NestAccess& access);

// What `memory_cycles` is for a block that is prefetched.
double preload_cycles(const Footprint& block, const CpuTarget& target, double kernel_bytes);

}  // namespace steppe::schedule::cpu
