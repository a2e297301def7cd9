// A plan is chosen at the typical sizes. This lays it out for all that its axes can have.
#pragma once

#include "schedule/cpu/plan.h"

namespace steppe::schedule::cpu {

// An axis that varies either is one block as long as its extent, or has several, of which only `block` counts: the
// most that one may have. The layout's sizes have room for the last one's remainder.
Layout lay_out_for_all_sizes(const Problem& problem, const Plan& plan, const Layout& typical);

}  // namespace steppe::schedule::cpu
