// What any planner knows of a flat compute before it makes a choice. Each adds its own view of the accesses.
#pragma once

#include "ir/graph.h"
#include "schedule/analysis/blocks.h"
#include "schedule/analysis/report.h"

namespace steppe::schedule {

struct Problem {
  double bytes_of(ir::TensorId tensor) const { return static_cast<double>(graph.type_of(tensor).byte_size()); }
  // Those that no plan changes.
  Traits traits() const;

  const ir::Graph& graph;
  const ir::Compute& compute;
  double bytes = 0;       // read once or written once
  bool may_split = true;  // its reductions into parts, which another launch combines
};

// Such as "i0=4 i2=32".
std::string list_axes(const PerAxis& values, AxisSet axes);
std::string axes_text(const ir::Compute& compute);

}  // namespace steppe::schedule
