#include "stablehlo/decimal.h"

#include <algorithm>
#include <bit>
#include <cfenv>
#include <clocale>
#include <cmath>
#include <cstdlib>
#include <string>

#include "base/error.h"

namespace steppe::stablehlo {
namespace {

// Unlike std::from_chars, strtod follows the rounding mode and tells overflow from underflow.
double to_double(const std::string& decimal, int rounding) {
  static auto* const kPlainLocale = newlocale(LC_ALL_MASK, "C", nullptr);
  const int previous = std::fegetround();
  std::fesetround(rounding);
  const double value = strtod_l(decimal.c_str(), nullptr, kPlainLocale);
  std::fesetround(previous);
  return value;
}

int mantissa_bits(ElementType type) {
  switch (type) {
    case ElementType::kFloat16: return 10;
    case ElementType::kBFloat16: return 7;
    case ElementType::kFloat32: return 23;
    default: STEPPE_BUG("not a float narrower than float64");
  }
}

uint64_t round_magnitude(const std::string& decimal, ElementType type) {
  const double nearest = to_double(decimal, FE_TONEAREST);
  if (type == ElementType::kFloat64) return std::bit_cast<uint64_t>(nearest);

  const int mantissa = mantissa_bits(type);
  const int exponent_bits = (8 * size_of(type)) - 1 - mantissa;
  const uint64_t infinity = ((uint64_t{1} << exponent_bits) - 1) << mantissa;
  if (std::isinf(nearest)) return infinity;
  if (nearest == 0) return 0;

  const int min_exponent = 2 - (1 << (exponent_bits - 1));
  const int exponent = std::max(std::ilogb(nearest), min_exponent);
  const double units = std::ldexp(nearest, mantissa - exponent);
  const auto whole = static_cast<uint64_t>(units);
  const double fraction = units - static_cast<double>(whole);
  bool round_up = fraction > 0.5;
  if (fraction == 0.5) {
    // Rounding to a double may have made this tie, so ask on which side of it the decimal lies.
    const bool above = to_double(decimal, FE_UPWARD) > nearest;
    const bool below = to_double(decimal, FE_DOWNWARD) < nearest;
    round_up = above || (!below && whole % 2 == 1);
  }
  // The leading bit of `whole`, and a carry out of it, add to the exponent field.
  return std::min(infinity, (static_cast<uint64_t>(exponent - min_exponent) << mantissa) + whole + (round_up ? 1 : 0));
}

}  // namespace

uint64_t round_decimal(std::string_view decimal, ElementType type) {
  const bool negative = decimal.starts_with('-');
  const uint64_t sign = negative ? uint64_t{1} << ((8 * size_of(type)) - 1) : 0;
  return sign | round_magnitude(std::string(decimal.substr(negative ? 1 : 0)), type);
}

}  // namespace steppe::stablehlo
