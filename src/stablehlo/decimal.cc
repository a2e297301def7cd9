#include "stablehlo/decimal.h"

#include <algorithm>
#include <bit>
#include <cfenv>
#include <clocale>
#include <cmath>
#include <cstdlib>
#include <string>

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

// The biased exponent and the mantissa, which may be past the format's largest number.
uint64_t round_magnitude(const std::string& decimal, double nearest, const FloatFormat& format) {
  const int mantissa = format.mantissa_bits;
  const int min_exponent = (mantissa == 0 ? 0 : 1) - format.bias;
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
  const uint64_t bits = (static_cast<uint64_t>(exponent - min_exponent) << mantissa) + whole + (round_up ? 1 : 0);
  return mantissa == 0 ? std::max<uint64_t>(bits, 1) - 1 : bits;
}

}  // namespace

uint64_t round_decimal(std::string_view decimal, ElementType type) {
  using enum FloatFormat::Specials;
  const bool negative = decimal.starts_with('-');
  const std::string digits(decimal.substr(negative ? 1 : 0));
  const double nearest = to_double(digits, FE_TONEAREST);
  if (type == ElementType::kFloat64) return std::bit_cast<uint64_t>(negative ? -nearest : nearest);

  const FloatFormat format = float_format(type);
  const uint64_t sign = uint64_t{1} << (format.exponent_bits + format.mantissa_bits);
  // What overflow gives: the infinity, or else the NaN, or else the largest number.
  uint64_t overflow = format.specials == kNegativeZeroNan ? sign : sign - 1;
  if (format.specials == kIeee) overflow = sign - (uint64_t{1} << format.mantissa_bits);
  if (format.mantissa_bits == 0 && negative) return overflow;
  uint64_t magnitude = nearest == 0 ? 0 : overflow;
  if (nearest != 0 && std::isfinite(nearest)) magnitude = std::min(overflow, round_magnitude(digits, nearest, format));
  return negative && (magnitude != 0 || format.specials != kNegativeZeroNan) ? sign | magnitude : magnitude;
}

}  // namespace steppe::stablehlo
