// Many tridiagonal systems side by side, as two scans whose lanes are the systems.
#pragma once

#include "ops/builder.h"

namespace steppe::ops {

// The results of the routine tridiagonal_solve, or nothing where that is the better choice.
std::optional<std::vector<TensorId>> solve_tridiagonal(const Builder& builder, const Routine& routine,
                                                       std::span<const TensorId> operands);

}  // namespace steppe::ops
