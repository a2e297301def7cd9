// What threads make of an access: sectors, lines and aligned vectors.
#pragma once

#include "schedule/analysis/access.h"
#include "schedule/gpu/space.h"

namespace steppe::schedule::gpu {

// Its strides are never negative, and are estimates where data moves the address.
struct ThreadAccess : Access {
  std::optional<ir::ScalarId> load;  // none for a store
  bool is_shared = false;            // its tensor lies in shared memory
  int margins = 0;
  int divisions = 0;
  PerAxis widest;  // the longest run along each axis that is one aligned vector

  // How many aligned pieces of `unit` bytes hold a box. `spacing` is that of its points, if they are not neighbours.
  double pieces(const PerAxis& box, int unit, const PerAxis& spacing = {}) const;
};

// The stores come first.
std::vector<ThreadAccess> accesses_of(const ir::Graph& graph, const ir::Compute& flat);

// Those that some values need, the one with the most elements first.
std::vector<const ThreadAccess*> loads_for(const ir::Compute& flat, std::span<const ThreadAccess> accesses,
                                           std::span<const ir::ScalarId> values);

// All axes, the fastest of the access first, and then those that it lacks.
std::vector<int> order_by(const ir::Compute& flat, const ThreadAccess* access);

// The largest power of two, up to 16, that is known to divide every value of a shift.
int64_t divisor_of(const ir::Body& body, ir::ScalarId shift);

}  // namespace steppe::schedule::gpu
