#include "reference/interval.h"

namespace steppe::reference {
namespace {

// Here rounding does not keep the order: what is out of range becomes NaN, or NaN some number.
Interval rounded_without_infinity(ElementType type, const Interval& interval) {
  const BinaryFormat format = format_of(type);
  const double highest = format.largest();
  const double lowest = format.is_only_exponent() ? format.smallest_normal() : -highest;
  if (interval.may_be_nan && format.specials == BinaryFormat::Specials::kNone)
    return Interval::between(lowest, highest);
  if (interval.is_nan()) return interval;
  const double low = round_to(type, interval.low.as_real());
  const double high = round_to(type, interval.high.as_real());
  if ((std::isnan(low) && interval.low.as_real() > 0) || (std::isnan(high) && interval.high.as_real() <= 0)) {
    return Interval::some_nan();
  }
  return {Scalar::real(std::isnan(low) ? lowest : low), Scalar::real(std::isnan(high) ? highest : high),
          interval.may_be_nan || std::isnan(low) || std::isnan(high)};
}

}  // namespace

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
  if (is_tiny_float(type) && format_of(type).specials != BinaryFormat::Specials::kIeee)
    return rounded_without_infinity(type, interval);
  if (!is_float(type) || interval.is_nan()) return interval;
  return {Scalar::real(round_to(type, interval.low.as_real())), Scalar::real(round_to(type, interval.high.as_real())),
          interval.may_be_nan};
}

Interval maybe_rounded(ElementType type, const Interval& interval) {
  if (!is_float(type) || type == ElementType::kFloat64) return interval;
  const Interval working = hull(type, interval, rounded(working_type(type), interval));
  return type == working_type(type) ? working : hull(type, working, rounded(type, working));
}

Interval around(ElementType type, long double center, long double radius) {
  return maybe_rounded(type,
                       Interval::between(static_cast<double>(center - radius), static_cast<double>(center + radius)));
}

}  // namespace steppe::reference
