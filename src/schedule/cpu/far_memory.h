// What a nest does about tensors that do not fit in the caches.
#pragma once

#include "schedule/cpu/problem.h"

namespace steppe::schedule::cpu {

// Fills in the nest's far and streamed tensors and its lookaheads.
void plan_far_memory(Nest& nest, const Problem& problem);

}  // namespace steppe::schedule::cpu
