#pragma once

#include <limits>

namespace steppe::ir {

// Holds all the values of a scalar, with both ends. A bool is 0 or 1.
struct Interval {
  // Exact for every integer and float that the graph has.
  using Number = long double;
  static_assert(std::numeric_limits<Number>::digits >= 64);

  Number low = -std::numeric_limits<Number>::infinity();
  Number high = std::numeric_limits<Number>::infinity();
  bool may_be_nan = true;
};

}  // namespace steppe::ir
