// What a nest does about tensors that do not fit in the caches.
#pragma once

#include "schedule/cpu/problem.h"

namespace steppe::schedule::cpu {

// Fills in the nest's far and streamed tensors and its lookaheads.
void plan_far_memory(Nest& nest, const Problem& problem);

// Whether a result is so large that whole lines of it are stored past the caches.
bool may_stream(const Problem& problem, ir::TensorId tensor);

}  // namespace steppe::schedule::cpu
