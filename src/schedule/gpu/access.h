// How a load or a store of a flat compute moves through memory, as the planner sees it.
#pragma once

#include "ir/graph.h"
#include "schedule/gpu/space.h"

namespace steppe::schedule::gpu {

struct Access {
  std::optional<ir::ScalarId> load;  // none for a store
  int element_bytes = 4;
  double tensor_bytes = 0;
  AxisSet axes = 0;
  AxisSet guard_axes = 0;
  int margins = 0;
  int divisions = 0;
  // In elements and never negative. Estimates where data or a division moves the address.
  PerAxis strides;
  std::vector<int> by_stride;  // its axes, the fastest first
  PerAxis widest;              // the longest run along each axis that is one aligned vector

  // How many aligned pieces of `unit` bytes hold a box. `spacing` is that of its points, if they are not neighbours.
  double pieces(const PerAxis& box, int unit, const PerAxis& spacing = {}) const;
};

// The stores come first.
std::vector<Access> accesses_of(const ir::Graph& graph, const ir::Compute& flat);

// Those that some values need, the one with the most elements first.
std::vector<const Access*> loads_for(const ir::Compute& flat, std::span<const Access> accesses,
                                     std::span<const ir::ScalarId> values);

// All axes, the fastest of the access first, and then those that it lacks.
std::vector<int> order_by(const ir::Compute& flat, const Access* access);

// The largest power of two, up to 16, that is known to divide every value of a shift.
int64_t divisor_of(const ir::Body& body, ir::ScalarId shift);

}  // namespace steppe::schedule::gpu
