// The values that an element may take in a correct implementation.
#pragma once

#include <cmath>
#include <limits>

#include "reference/scalar.h"

namespace steppe::reference {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// From `low` to `high` in the order of `precedes`, so -0 and +0 are two values. A float's ends may lie between the
// values of its type, since a fused op need not round. If the element is surely NaN, both ends are NaN; they are
// identical only if its bits are known.
struct Interval {
  Scalar low, high;
  bool may_be_nan = false;

  static Interval point(ElementType type, Scalar value) {
    return {value, value, is_float(type) && std::isnan(value.as_real())};
  }
  static Interval between(double low, double high) { return {Scalar::real(low), Scalar::real(high), false}; }
  static Interval some_nan();
  static Interval anything(ElementType type);

  bool is_nan() const { return may_be_nan && std::isnan(low.as_real()); }
  bool is_point() const { return low == high && (!may_be_nan || is_nan()); }
  // For floats.
  bool is_finite() const { return !may_be_nan && std::isfinite(low.as_real()) && std::isfinite(high.as_real()); }
  double width() const { return low == high ? 0 : high.as_real() - low.as_real(); }

  // Any NaN stands for all of them.
  bool contains(ElementType type, Scalar value) const;
};

// The smallest interval that holds both.
Interval hull(ElementType type, const Interval& a, const Interval& b);

// What is left once the element is stored as `type`.
Interval rounded(ElementType type, const Interval& interval);

// Rounded or not, as a fused op may leave it.
Interval maybe_rounded(ElementType type, const Interval& interval);

// Within `radius` of `center`, rounded to `type` or not.
Interval around(ElementType type, long double center, long double radius);

// Narrow floats are computed in float32.
constexpr ElementType working_type(ElementType type) {
  return is_narrow_float(type) || is_tiny_float(type) ? ElementType::kFloat32 : type;
}

}  // namespace steppe::reference
