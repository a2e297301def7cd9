// Sums of exp(x - shift), where the shift is not known until the row has ended. They are kept relative to the largest x
// so far, and rescaled whenever that grows.
#pragma once

#include "schedule/grouping/sweeps/product_chain.h"

namespace steppe::schedule {

// A term as `term * scale`, where each holds the exponential once.
struct OnlineTerm {
  ir::ScalarId exponential = 0;
  ir::ScalarId term = 0;   // with all the factors that are known
  ir::ScalarId scale = 0;  // with the others, which are the same all along a row
};

// `x` is the value whose maximum is kept, and `unknown` are the loads that must wait for the end of the row.
std::optional<OnlineTerm> online_term(ProductChain& chain, ir::ScalarId term, ir::ScalarId x,
                                      const std::set<ir::ScalarId>& unknown);

// What is taken from x while the maximum has this value. It is always finite.
ir::ScalarId shift_for(ir::Body& body, ir::ScalarId maximum);
// Turns a sum that was made under this maximum into one for another shift.
ir::ScalarId rescaling(ir::Body& body, ir::ScalarId maximum, ir::ScalarId shift);
// The power of two by which the exponentials are kept smaller, so that a sum cannot overflow where the mean does not.
double headroom_of(const ProductChain& chain);

}  // namespace steppe::schedule
