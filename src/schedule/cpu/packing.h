// Layouts for one block's worth of an operand, or of the sums, in scratch.
#pragma once

#include "schedule/cpu/problem.h"

namespace steppe::schedule::cpu {

// Holds the places axis * step + partner * partner_step, counted from the least. Where `phases` is more than 1, every
// phases-th place lies in a plane of its own, so that a strided window still has consecutive lanes.
struct PackedDimension : Window {
  int64_t phases = 1;
  int64_t size = 1;  // of a plane
  int64_t stride = 1;
  int64_t phase_stride = 0;
};

struct Packing {
  std::vector<PackedDimension> dimensions;  // innermost first
  int64_t elements = 1;
  int element_bytes = 4;

  // How the main nest sees it.
  NestAccess access(NestAccess::Role role, size_t axis_count) const;
};

// Keeps the order of `source`, but puts the vector axis innermost. With `pads`, rows start on whole vectors and no
// stride is a large power of two.
Packing pack(const NestAccess& source, std::span<const Window> windows, const PerAxis& sizes, const Tiling& tiling,
             int element_bytes, bool pads);

// The nest that copies between a packing and the tensors of some accesses. Axis i is dimension i; the last axis is
// the phase. `constant_sizes` are the compute's axes whose blocks are all equal.
NestShape copy_shape(const Packing& packing, const NestShape& whole,
                     const std::function<bool(const NestAccess&)>& copies, const std::function<bool(const Work&)>& does,
                     AxisSet constant_sizes);

}  // namespace steppe::schedule::cpu
