#include "legalize/tiny_float.h"

#include <cmath>

#include "legalize/elementwise.h"

namespace steppe::legalize {
namespace {

using enum ElementType;
using enum FloatFormat::Specials;

constexpr uint64_t kSingleInfinity = 0x7f800000;
constexpr uint64_t kSingleNan = 0x7fc00000;

int magnitude_width(const FloatFormat& format) { return format.exponent_bits + format.mantissa_bits; }
uint64_t sign_bit(const FloatFormat& format) { return uint64_t{1} << magnitude_width(format); }
uint64_t top_exponent(const FloatFormat& format) { return low_bits(format.exponent_bits) << format.mantissa_bits; }

// The codes, without a sign, for what is too large and for NaN.
uint64_t overflow_code(const FloatFormat& format) {
  if (format.specials == kIeee) return top_exponent(format);
  return format.specials == kNegativeZeroNan ? sign_bit(format) : sign_bit(format) - 1;
}

uint64_t nan_code(const FloatFormat& format) {
  if (format.specials == kIeee) return top_exponent(format) | (uint64_t{1} << (format.mantissa_bits - 1));
  return format.specials == kNone ? 0 : overflow_code(format);
}

// Drops the low `count` bits, rounding to even.
Value shift_and_round(Value bits, int count) { return (bits + low_bits(count - 1) + ((bits >> count) & 1)) >> count; }

// A float32 or float64 that rounds to the same code as `x`.
Value to_wide_float(Value x, const FloatFormat& format) {
  if (x.element() == kFloat64) return x;
  // Only the powers of two reach the integers that float32 has to round.
  if (format.mantissa_bits != 0 || !is_integer(x.element())) return convert(x, kFloat32);
  // Their ties round up, so dropping low bits changes nothing.
  if (size_of(x.element()) == 8) x = select(x > low_bits(53), x & ~low_bits(11), x);
  return convert(x, kFloat64);
}

// float8_e8m0fnu is a bare exponent, so zero and negative numbers become NaN.
Value encode_power_of_two(Value x, const FloatFormat& format) {
  const FloatFormat wide = float_format(x.element());
  const Value bits = bitcast(x, unsigned_type(bit_width(x.element())));
  const Value exponent = (bits + (uint64_t{1} << (wide.mantissa_bits - 1))) >> wide.mantissa_bits;
  const Value code = minimum(exponent - (wide.bias - format.bias), nan_code(format));
  const Value positive = select(x < std::ldexp(1.5, -format.bias), 0, code);
  return convert(select(x > 0, positive, nan_code(format)), kUInt8);
}

}  // namespace

Value decode_float(Value code, ElementType type) {
  const FloatFormat format = float_format(type);
  const FloatFormat single = float_format(kFloat32);
  const Value bits = convert(code, kInt32);
  const Value magnitude = bits & low_bits(magnitude_width(format));
  const Value shifted = magnitude << (single.mantissa_bits - format.mantissa_bits);
  if (format.mantissa_bits == 0) {
    const Value power = select(equal(bits, 0), std::ldexp(1, -format.bias), bitcast(shifted, kFloat32));
    return select(equal(bits, nan_code(format)), std::nan(""), power);
  }
  const Value normal = shifted + (int64_t{single.bias - format.bias} << single.mantissa_bits);
  const Value subnormal = convert(magnitude, kFloat32) * std::ldexp(1, 1 - format.bias - format.mantissa_bits);
  Value result = select(magnitude <= low_bits(format.mantissa_bits), bitcast(subnormal, kInt32), normal);
  if (format.specials == kIeee) result = select(magnitude < top_exponent(format), result, shifted | kSingleInfinity);
  if (format.specials == kAllOnesNan) result = select(equal(magnitude, nan_code(format)), kSingleNan, result);
  if (format.specials == kNegativeZeroNan) result = select(equal(bits, nan_code(format)), kSingleNan, result);
  return bitcast(result | ((bits ^ magnitude) << (31 - magnitude_width(format))), kFloat32);
}

Value encode_float(Value x, ElementType type) {
  const FloatFormat format = float_format(type);
  x = to_wide_float(x, format);
  if (format.mantissa_bits == 0) return encode_power_of_two(x, format);
  const FloatFormat wide = float_format(x.element());
  const ElementType word = unsigned_type(bit_width(x.element()));
  const int dropped = wide.mantissa_bits - format.mantissa_bits;

  const Value size = abs(x);
  const Value rebased = bitcast(size, word) - (int64_t{wide.bias - format.bias} << wide.mantissa_bits);
  const Value normal = shift_and_round(rebased, dropped);
  // Here the wide type's spacing is that of the subnormals, so a sum rounds to one.
  const Value anchor = x.builder->number(x.element(), std::ldexp(1, 1 - format.bias + dropped));
  const Value subnormal = bitcast(size + anchor, word) - bitcast(anchor, word);
  const Value number = select(size < std::ldexp(1, 1 - format.bias), subnormal, minimum(normal, overflow_code(format)));
  const Value magnitude = select(is_nan(x), nan_code(format), number);

  Value sign = (bitcast(x, word) >> magnitude_width(wide)) << magnitude_width(format);
  if (format.specials == kNegativeZeroNan) sign = select(equal(magnitude, 0), 0, sign);
  // Without a code for NaN, ml_dtypes gives the zero of the other sign.
  if (format.specials == kNone) sign = select(is_nan(x), sign ^ sign_bit(format), sign);
  return convert(magnitude | sign, kUInt8);
}

Value reduce_precision(Value code, ElementType type, int64_t exponent_bits, int64_t mantissa_bits) {
  const FloatFormat format = float_format(type);
  const Value original = decode_float(code, type);
  Value x = original;
  if (mantissa_bits < format.mantissa_bits) {
    const int dropped = format.mantissa_bits - static_cast<int>(mantissa_bits);
    const Value magnitude = shift_and_round(code & (sign_bit(format) - 1), dropped) << dropped;
    x = copy_sign(decode_float(minimum(magnitude, overflow_code(format)), type), x);
  }
  if (exponent_bits < format.exponent_bits) {
    x = elementwise("reduce_precision", kFloat32, {x},
                    {{"exponent_bits", exponent_bits}, {"mantissa_bits", int64_t{format.mantissa_bits + 1}}});
  }
  return select(is_nan(original), code, encode_float(x, type));
}

Value next_code(Value from, Value to, ElementType type) {
  const FloatFormat format = float_format(type);
  const Value a = decode_float(from, type);
  const Value b = decode_float(to, type);
  const Value rises = a < b;
  Value moved = select(equal(rises, a < 0), from - 1, from + 1);
  if (format.specials == kNegativeZeroNan) moved = select(equal(moved, nan_code(format)), 0, moved);
  const Value from_zero = select(rises, 1, from.builder->constant_bits(kUInt8, sign_bit(format) | 1U));
  const Value stepped = select(equal(a, 0), from_zero, moved);
  return select(is_nan(a), from, select(rises | (a > b), stepped, to));
}

}  // namespace steppe::legalize
