#include "reference/scalar.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstring>
#include <limits>

#include "base/error.h"

namespace steppe::reference {
namespace {

static_assert(std::endian::native == std::endian::little);
static_assert(std::numeric_limits<long double>::digits >= 64, "long double must hold every 64-bit integer");

constexpr int kDoubleMantissaBits = 52;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

uint64_t low_bits(int count) { return count == 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1; }

double decode_float(BinaryFormat format, uint64_t bits) {
  const uint64_t mantissa = bits & low_bits(format.mantissa_bits);
  const uint64_t exponent = (bits >> format.mantissa_bits) & low_bits(format.exponent_bits);
  const bool negative = ((bits >> (format.mantissa_bits + format.exponent_bits)) & 1U) != 0;
  double magnitude = 0;
  if (exponent == low_bits(format.exponent_bits)) {
    const uint64_t payload = mantissa << (kDoubleMantissaBits - format.mantissa_bits);
    magnitude = std::bit_cast<double>(std::bit_cast<uint64_t>(kInfinity) | payload);
  } else if (exponent == 0) {
    magnitude = std::ldexp(static_cast<double>(mantissa), format.min_exponent() - format.mantissa_bits);
  } else {
    magnitude = std::ldexp(static_cast<double>(mantissa + (uint64_t{1} << format.mantissa_bits)),
                           static_cast<int>(exponent) - format.max_exponent() - format.mantissa_bits);
  }
  return negative ? -magnitude : magnitude;
}

uint64_t encode_float(BinaryFormat format, double value) {
  const double magnitude = std::fabs(value);
  uint64_t exponent = 0;
  uint64_t mantissa = 0;
  if (!std::isfinite(value)) {
    exponent = low_bits(format.exponent_bits);
    mantissa = std::bit_cast<uint64_t>(value) >> (kDoubleMantissaBits - format.mantissa_bits);
  } else if (magnitude < format.smallest_normal()) {
    mantissa = static_cast<uint64_t>(std::ldexp(magnitude, format.mantissa_bits - format.min_exponent()));
  } else {
    const int biased = std::ilogb(magnitude) + format.max_exponent();
    exponent = static_cast<uint64_t>(biased);
    mantissa = static_cast<uint64_t>(std::ldexp(magnitude, format.mantissa_bits - std::ilogb(magnitude)));
  }
  const uint64_t sign = std::signbit(value) ? 1 : 0;
  return (((sign << format.exponent_bits) | exponent) << format.mantissa_bits) |
         (mantissa & low_bits(format.mantissa_bits));
}

}  // namespace

Scalar Scalar::integer(ElementType type, uint64_t value) {
  const uint64_t mask = low_bits(bit_width(type));
  const bool negative = is_signed_integer(type) && (value & mask) > mask / 2;
  return Scalar(negative ? value | ~mask : value & mask);
}

double BinaryFormat::largest() const { return std::ldexp(2 - epsilon(), max_exponent()); }
double BinaryFormat::smallest_normal() const { return std::ldexp(1.0, min_exponent()); }
double BinaryFormat::epsilon() const { return std::ldexp(1.0, -mantissa_bits); }

BinaryFormat format_of(ElementType type) {
  switch (type) {
    case ElementType::kFloat16: return {.exponent_bits = 5, .mantissa_bits = 10};
    case ElementType::kBFloat16: return {.exponent_bits = 8, .mantissa_bits = 7};
    case ElementType::kFloat32: return {.exponent_bits = 8, .mantissa_bits = 23};
    case ElementType::kFloat64: return {.exponent_bits = 11, .mantissa_bits = kDoubleMantissaBits};
    default: STEPPE_BUG("not a float type");
  }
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
  if (std::isnan(value)) return std::copysign(std::numeric_limits<double>::quiet_NaN(), static_cast<double>(value));
  const BinaryFormat format = format_of(type);
  const auto rounded = static_cast<double>(round_mantissa(value, format.mantissa_bits, format.min_exponent()));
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
