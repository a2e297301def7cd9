// A gather whose lanes lie close together, as those of a resize do, is a few plain loads and a permute. The ranges say
// where that is likely, and the code checks it for each vector, with the gather as its other way.
#pragma once

#include "ir/graph.h"
#include "kernel/target.h"

namespace steppe::schedule::cpu {

// One of the terms that a flat load's shift adds up.
struct ShiftTerm {
  ir::ScalarId value = 0;
  index::AxisSet axes = 0;
  double least = 0;
  double span = 0;        // from that to its greatest value; infinite if a sum of such might pass 32 bits
  bool is_stray = false;  // only data decides it, anew for each element that is loaded
};

std::vector<ShiftTerm> shift_terms(const ir::Graph& graph, const ir::Compute& compute, const ir::Scalar& load);

// Those of the terms that vary along the lanes. Points that agree on them pick the same lanes.
index::AxisSet picking_axes(std::span<const ShiftTerm> terms, int vector_axis);

struct WindowSize {
  int vectors = 0;               // 0 if a gather is better
  std::optional<int64_t> start;  // the lanes' least offset, if the ranges prove that they all lie within it
};

// For lanes along an axis of this extent, whose addresses lie `stride` apart before their shifts.
WindowSize window_size(std::span<const ShiftTerm> terms, int axis, int64_t extent, int64_t stride, int lanes,
                       int element_bytes, const kernel::CpuTarget& target);

struct GatherWindow {
  std::vector<ShiftTerm> terms;
  WindowSize size;
  ir::Expr tensor_elements = 0;
};

}  // namespace steppe::schedule::cpu
