// Copies of a compute with other loads, or with other sums.
#pragma once

#include "ir/compute.h"

namespace steppe::schedule {

// May give a scalar of the new body to stand for a load of the old one.
using LoadRewriter = std::function<std::optional<ir::ScalarId>(const ir::Scalar& load, ir::Body&, ir::BodyCopier&)>;

// Gives `to` the reductions and stores of `from`, whose axes are at `places`. By default those are its own.
ir::Compute with_loads(const ir::Compute& from, ir::Compute to, std::vector<ir::Expr> places,
                       const LoadRewriter& rewrite);
ir::Compute with_loads(const ir::Compute& from, const LoadRewriter& rewrite);

// Has `copy` put `sum_of` each reduction of `from` in the place of its result.
void replace_sums(ir::BodyCopier& copy, const ir::Compute& from, std::function<ir::ScalarId(int)> sum_of);

// Combines the parts of a flat compute's reductions, and makes its stores. Part p of reduction i lies in sums[i], at
// offset + p * stride.
ir::Compute combine_parts(const ir::Compute& flat, std::span<const ir::TensorId> sums, const ir::Expr& offset,
                          const ir::Expr& stride, int parts);

}  // namespace steppe::schedule
