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
  double span = 0;  // from its least value to its greatest; infinite if a sum of such might pass 32 bits
};

std::vector<ShiftTerm> shift_terms(const ir::Graph& graph, const ir::Compute& compute, const ir::Scalar& load);

// How far the terms move in one step along an axis, if they sweep their ranges evenly.
double drift_along(std::span<const ShiftTerm> terms, int axis, int64_t extent);

// Those of the terms that vary along the lanes. Points that agree on them pick the same lanes.
index::AxisSet picking_axes(std::span<const ShiftTerm> terms, int vector_axis);

// How many vectors cover lanes that lie `drift` elements apart; 0 if a gather is better.
int window_vectors(double drift, int lanes, int element_bytes, const kernel::CpuTarget& target);

struct GatherWindow {
  std::vector<ShiftTerm> terms;
  int vectors = 1;
  ir::Expr tensor_elements = 0;
};

}  // namespace steppe::schedule::cpu
