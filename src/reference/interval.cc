#include "reference/interval.h"

namespace steppe::reference {

Interval Interval::some_nan() {
  constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
  return {Scalar::real(-kNaN), Scalar::real(kNaN), true};
}

Interval Interval::anything(ElementType type) {
  if (is_float(type)) return {Scalar::real(-kInfinity), Scalar::real(kInfinity), true};
  return {lowest_integer(type), highest_integer(type), false};
}

bool Interval::contains(ElementType type, Scalar value) const {
  if (is_float(type) && std::isnan(value.as_real())) return may_be_nan;
  return !is_nan() && !precedes(type, value, low) && !precedes(type, high, value);
}

Interval hull(ElementType type, const Interval& a, const Interval& b) {
  if (a.is_nan() && b.is_nan()) return Interval::some_nan();
  if (a.is_nan()) return {b.low, b.high, true};
  if (b.is_nan()) return {a.low, a.high, true};
  return {precedes(type, a.low, b.low) ? a.low : b.low, precedes(type, a.high, b.high) ? b.high : a.high,
          a.may_be_nan || b.may_be_nan};
}

Interval rounded(ElementType type, const Interval& interval) {
  if (!is_float(type) || interval.is_nan()) return interval;
  return {Scalar::real(round_to(type, interval.low.as_real())), Scalar::real(round_to(type, interval.high.as_real())),
          interval.may_be_nan};
}

Interval maybe_rounded(ElementType type, const Interval& interval) {
  if (!is_float(type) || type == ElementType::kFloat64) return interval;
  const Interval working = hull(type, interval, rounded(working_type(type), interval));
  return is_narrow_float(type) ? hull(type, working, rounded(type, working)) : working;
}

}  // namespace steppe::reference
