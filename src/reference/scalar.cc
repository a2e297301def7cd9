#include "reference/scalar.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstring>
#include <limits>

#include "base/arithmetic.h"
#include "base/error.h"

namespace steppe::reference {
namespace {

static_assert(std::endian::native == std::endian::little);
static_assert(std::numeric_limits<long double>::digits >= 64, "long double must hold every 64-bit integer");

constexpr int kDoubleMantissaBits = 52;
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

using enum BinaryFormat::Specials;

uint64_t sign_bit(BinaryFormat format) { return uint64_t{1} << (format.exponent_bits + format.mantissa_bits); }

double decode_float(BinaryFormat format, uint64_t bits) {
  const uint64_t mantissa = bits & low_bits(format.mantissa_bits);
  const uint64_t exponent = (bits >> format.mantissa_bits) & low_bits(format.exponent_bits);
  const bool negative = !format.is_only_exponent() && (bits & sign_bit(format)) != 0;
  const uint64_t unsigned_bits = bits & (sign_bit(format) - 1);
  double magnitude = 0;
  if ((format.specials == kAllOnesNan && unsigned_bits == sign_bit(format) - 1) ||
      (format.specials == kNegativeZeroNan && negative && unsigned_bits == 0)) {
    magnitude = kNaN;
  } else if (format.specials == kIeee && exponent == low_bits(format.exponent_bits)) {
    const uint64_t payload = mantissa << (kDoubleMantissaBits - format.mantissa_bits);
    magnitude = std::bit_cast<double>(std::bit_cast<uint64_t>(kInfinity) | payload);
  } else if (exponent == 0 && !format.is_only_exponent()) {
    magnitude = std::ldexp(static_cast<double>(mantissa), format.min_exponent() - format.mantissa_bits);
  } else {
    magnitude = std::ldexp(static_cast<double>(mantissa + (uint64_t{1} << format.mantissa_bits)),
                           static_cast<int>(exponent) - format.bias - format.mantissa_bits);
  }
  return negative ? -magnitude : magnitude;
}

uint64_t encode_float(BinaryFormat format, double value) {
  const double magnitude = std::fabs(value);
  uint64_t exponent = 0;
  uint64_t mantissa = 0;
  if (!std::isfinite(value)) {
    if (format.specials == kNegativeZeroNan) return sign_bit(format);
    exponent = low_bits(format.exponent_bits);
    mantissa = format.specials == kIeee ? std::bit_cast<uint64_t>(value) >> (kDoubleMantissaBits - format.mantissa_bits)
                                        : ~uint64_t{0};
  } else if (magnitude < format.smallest_normal()) {
    mantissa = static_cast<uint64_t>(std::ldexp(magnitude, format.mantissa_bits - format.min_exponent()));
  } else {
    const int biased = std::ilogb(magnitude) + format.bias;
    exponent = static_cast<uint64_t>(biased);
    mantissa = static_cast<uint64_t>(std::ldexp(magnitude, format.mantissa_bits - std::ilogb(magnitude)));
  }
  const uint64_t sign = std::signbit(value) && !format.is_only_exponent() ? 1 : 0;
  return (((sign << format.exponent_bits) | exponent) << format.mantissa_bits) |
         (mantissa & low_bits(format.mantissa_bits));
}

// For a number that is rounded already but may be out of range.
double fit_without_infinity(BinaryFormat format, double value) {
  const bool overflows = std::fabs(value) > format.largest();
  if (format.specials == kNone) {
    if (std::isnan(value)) return 0;
    return overflows ? std::copysign(format.largest(), value) : value;
  }
  const bool is_nan = overflows || std::isnan(value);
  if (format.specials == kAllOnesNan) return is_nan ? std::copysign(kNaN, value) : value;
  if (is_nan) return -kNaN;
  return value == 0 ? 0 : value;
}

}  // namespace

Scalar Scalar::integer(ElementType type, uint64_t value) {
  const uint64_t mask = low_bits(bit_width(type));
  const bool negative = is_signed_integer(type) && (value & mask) > mask / 2;
  return Scalar(negative ? value | ~mask : value & mask);
}

double BinaryFormat::largest() const {
  const int top = (1 << exponent_bits) - 1 - bias;
  if (specials == kIeee || is_only_exponent()) return std::ldexp(2 - epsilon(), top - 1);
  return std::ldexp(2 - (specials == kAllOnesNan ? 2 * epsilon() : epsilon()), top);
}

double BinaryFormat::smallest_normal() const { return std::ldexp(1.0, min_exponent()); }
double BinaryFormat::epsilon() const { return std::ldexp(1.0, -mantissa_bits); }

BinaryFormat format_of(ElementType type) {
  STEPPE_INVARIANT(is_float(type));
  const FloatFormat format = float_format(type);
  return {format.exponent_bits, format.mantissa_bits, format.bias, format.specials};
}

Scalar lowest_integer(ElementType type) { return Scalar::integer(type, highest_integer(type).as_unsigned() + 1); }

Scalar highest_integer(ElementType type) {
  return Scalar::integer(type, low_bits(bit_width(type) - (is_signed_integer(type) ? 1 : 0)));
}

long double round_mantissa(long double value, int mantissa_bits, int min_exponent) {
  if (value == 0 || !std::isfinite(value)) return value;
  const int last_place = std::max(std::ilogb(value), min_exponent) - mantissa_bits;
  return std::ldexp(std::rint(std::ldexp(value, -last_place)), last_place);
}

double round_to(ElementType type, long double value) {
  if (type == ElementType::kFloat64) return static_cast<double>(value);
  if (type == ElementType::kFloat32) return static_cast<float>(value);
  const BinaryFormat format = format_of(type);
  const auto rounded = static_cast<double>(round_mantissa(value, format.mantissa_bits, format.min_exponent()));
  if (format.is_only_exponent())
    return value > 0 && rounded <= format.largest() ? std::max(rounded, format.smallest_normal()) : kNaN;
  if (format.specials != kIeee) return fit_without_infinity(format, rounded);
  if (std::isnan(value)) return std::copysign(kNaN, rounded);
  return std::fabs(rounded) > format.largest() ? std::copysign(kInfinity, rounded) : rounded;
}

long double numeric_value(ElementType type, Scalar value) {
  if (is_float(type)) return value.as_real();
  if (is_signed_integer(type)) return static_cast<long double>(value.as_signed());
  return static_cast<long double>(value.as_unsigned());
}

bool precedes(ElementType type, Scalar a, Scalar b) {
  // Floats are stored as sign and magnitude, so the negative ones run backwards.
  if (is_float(type) && a.as_signed() < 0 && b.as_signed() < 0) return a.as_signed() > b.as_signed();
  if (is_float(type) || is_signed_integer(type)) return a.as_signed() < b.as_signed();
  return a.as_unsigned() < b.as_unsigned();
}

uint64_t encode(ElementType type, Scalar value) {
  if (is_float(type) && type != ElementType::kFloat64) return encode_float(format_of(type), value.as_real());
  return value.as_unsigned() & low_bits(bit_width(type));
}

Scalar decode(ElementType type, uint64_t bits) {
  if (type == ElementType::kBool) return Scalar::boolean(bits != 0);
  if (type == ElementType::kFloat64) return Scalar::real(std::bit_cast<double>(bits));
  return is_float(type) ? Scalar::real(decode_float(format_of(type), bits)) : Scalar::integer(type, bits);
}

Scalar load(ElementType type, const void* data, int64_t position) {
  const int size = size_of(type);
  uint64_t bits = 0;
  std::memcpy(&bits, static_cast<const std::byte*>(data) + (position * size), size);
  return decode(type, bits);
}

void store(ElementType type, void* data, int64_t position, Scalar value) {
  const int size = size_of(type);
  const uint64_t bits = encode(type, value);
  std::memcpy(static_cast<std::byte*>(data) + (position * size), &bits, size);
}

std::string to_text(ElementType type, Scalar value) {
  if (type == ElementType::kBool) return value.as_unsigned() != 0 ? "true" : "false";
  if (type == ElementType::kFloat64) return fmt::format("{}", value.as_real());
  if (is_float(type)) return fmt::format("{}", static_cast<float>(value.as_real()));
  return is_signed_integer(type) ? std::to_string(value.as_signed()) : std::to_string(value.as_unsigned());
}

}  // namespace steppe::reference
