// How a load or a store of a flat compute moves through memory. Each planner adds what its device cares about.
#pragma once

#include "ir/graph.h"
#include "schedule/analysis/blocks.h"

namespace steppe::schedule {

struct Access {
  ir::TensorId tensor = 0;
  ElementType type = ElementType::kFloat32;
  int bytes = 4;            // of an element
  double tensor_bytes = 0;  // 0 for scratch
  PerAxis strides;          // in elements; the mean one along an axis that is divided
  int64_t offset = 0;
  bool varies = false;  // its strides or its offset, which are here those of the typical sizes
  AxisSet divided = 0;
  AxisSet guarded = 0;
  AxisSet axes = 0;            // that have a stride
  std::vector<int> by_stride;  // those axes, smallest stride first

  // Sets the last two from the strides.
  void finish();
};

// Without what data adds to `place`.
Access access_of(const ir::Graph& graph, const ir::Compute& flat, ir::TensorId tensor, ElementType type,
                 const Expr& place, const ir::Condition& guard);

// An expression of the compute's axes as plans are priced: with typical sizes, which also bound the axes.
Expr as_priced(const ir::Compute& flat, const Expr& expr);

}  // namespace steppe::schedule
