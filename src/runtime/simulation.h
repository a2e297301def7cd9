#pragma once

#include <span>

namespace steppe::runtime {

// When the last item ends, if this many workers take items that last so many seconds from a WorkQueue. It adds an
// estimate for waking and joining them, and knows of no cache or memory that they share.
double simulated_makespan(std::span<const double> item_seconds, int workers);

}  // namespace steppe::runtime
