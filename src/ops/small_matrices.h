// Factorizations of small real matrices as generated code, with LAPACK's pivots, signs and statuses.
#pragma once

#include "ops/builder.h"

namespace steppe::ops {

// The results that `call` would give, or nothing where the routine is the better choice.
std::optional<std::vector<TensorId>> unroll_routine(const Builder& builder, const Routine& routine,
                                                    std::span<const TensorId> operands, std::span<const Type> results);

}  // namespace steppe::ops
