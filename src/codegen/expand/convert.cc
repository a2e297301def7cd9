#include "codegen/expand/convert.h"

#include <cmath>

namespace steppe::codegen {
namespace {

using enum ElementType;

// float16 against float32: how many fraction bits it lacks, and the difference of the biases in float32's exponent.
constexpr unsigned kHalfShift = 13;
constexpr unsigned kHalfRebias = (127U - 15U) << 23U;

Term widen_bfloat16(Term x) { return (x.bits().to(kUInt32) << 16).as(kFloat32); }

// Adds to `bits` so that dropping the low `count` of them rounds to even.
Term add_rounding(Term bits, unsigned count) { return bits + ((1U << (count - 1)) - 1) + ((bits >> count) & 1); }

Term narrow_to_bfloat16(Term x) {
  constexpr unsigned kQuietNan = 0x7fc00000;
  return (select(is_nan(x), kQuietNan, add_rounding(x.bits(), 16)) >> 16).to(kUInt16).as(kBFloat16);
}

Term widen_float16(Term x) {
  const Term bits = x.bits().to(kInt32);
  const Term magnitude = bits & 0x7fff;
  const Term normal = (magnitude << kHalfShift) + kHalfRebias;
  const Term subnormal = (magnitude.to(kFloat32) * 0x1p-24).as(kInt32);
  const Term finite = select(magnitude < 0x0400, subnormal, normal);
  return (select(magnitude < 0x7c00, finite, normal + kHalfRebias) | ((bits ^ magnitude) << 16)).as(kFloat32);
}

Term narrow_to_float16(Term x) {
  const Term magnitude = at_most(abs(x), 0x1p16);  // which rounds to infinity
  const Term normal = add_rounding(magnitude.bits() - kHalfRebias, kHalfShift) >> kHalfShift;
  // At one half, float32's spacing is that of float16's subnormals.
  const Term subnormal = (magnitude + 0.5).bits() - x.like(0.5).bits();
  const Term rounded = select(is_nan(x), 0x7e00, select(magnitude < 0x1p-14, subnormal, normal));
  return (rounded | ((x.bits() >> 16) & 0x8000)).to(kUInt16).as(kFloat16);
}

// Rounding to odd keeps, in the last bit, whether anything was lost. A later rounding to fewer bits is then right.
Term integer_to_odd_double(Term x) {
  if (x.width() < 64) return x.to(kFloat64);
  constexpr int64_t kLost = 0x7ff;
  constexpr int64_t kExact = int64_t{1} << 53U;
  const Term fits = is_signed_integer(x.element()) ? (x + kExact).bits() < 2 * kExact : x < kExact;
  return select(fits, x, (x | ((x & kLost) + kLost)) & -(kLost + 1)).to(kFloat64);
}

Term double_to_odd_single(Term x) {
  const Term nearest = x.to(kFloat32);
  const Term back = nearest.to(kFloat64);
  const Term truncated = nearest.bits() - (abs(back) > abs(x)).to(kUInt32);
  return (truncated | unequal(back, x).to(kUInt32)).as(kFloat32);
}

Term integer_to_odd_single(Term x) {
  constexpr int kSingleBits = 24;
  const bool is_signed = is_signed_integer(x.element());
  const Term magnitude = (is_signed ? abs(x) : x).bits();
  const Term spare = at_most(magnitude.apply(ScalarOp::kCountLeadingZeros), x.width() - kSingleBits);
  const Term lost = (magnitude.like(1) << (magnitude.like(x.width() - kSingleBits) - spare)) - 1;
  const Term odd = ((magnitude | ((magnitude & lost) + lost)) & ~lost).to(kFloat32);
  return is_signed ? select(x < 0, -odd, odd) : odd;
}

// A float32 that rounds to the same narrow float as `x` does.
Term to_odd_single(Term x, Instructions available) {
  if (x.element() == kFloat32 || x.width() <= 16) return x.to(kFloat32);
  if (!available.float64) return integer_to_odd_single(x);
  return double_to_odd_single(x.is_double() ? x : integer_to_odd_double(x));
}

Term saturate(Term x, ElementType to) {
  const int value_bits = (8 * size_of(to)) - (is_signed_integer(to) ? 1 : 0);
  const double limit = std::ldexp(1, value_bits);
  const Term inside = at_least(x, is_signed_integer(to) ? -limit : 0).to(to);
  return select(is_nan(x), 0, select(x >= limit, identity_bits(ScalarOp::kMinimum, to), inside));
}

}  // namespace

Term convert(Term x, ElementType to, Instructions available) {
  if (x.element() == to) return x;
  if (x.element() == kBFloat16) x = widen_bfloat16(x);
  if (x.element() == kFloat16) x = available.float16_conversion ? x.to(kFloat32) : widen_float16(x);
  if (x.element() == kBool && is_float(to)) x = x.to(kInt32).to(kFloat32);

  if (to == kBool) return unequal(x, 0);
  if (to == kBFloat16) return narrow_to_bfloat16(to_odd_single(x, available));
  if (to == kFloat16) {
    // An integer that float32 has to round is infinite in float16.
    const Term single = x.is_double() ? double_to_odd_single(x) : x.to(kFloat32);
    return available.float16_conversion ? single.to(kFloat16) : narrow_to_float16(single);
  }
  return is_float(x.element()) && is_integer(to) ? saturate(x, to) : x.to(to);
}

}  // namespace steppe::codegen
