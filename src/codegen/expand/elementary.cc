#include "codegen/expand/elementary.h"

#include <cmath>
#include <limits>
#include <numbers>
#include <span>
#include <vector>

#include "codegen/expand/polynomials.h"

namespace steppe::codegen {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct Format {
  int fraction_bits;
  int bias;
  // ln 2 in two parts. The first is short enough that its product with any exponent is exact.
  double ln2_high;
  double ln2_low;
  std::span<const double> exp_polynomial;
  std::span<const double> log_polynomial;

  // Adding an integer to this puts it into the low bits.
  double integer_shifter() const { return std::ldexp(1.5, fraction_bits); }
};

// The argument of exp that gives 2^exponent.
double log_of_power(double exponent) { return exponent * std::numbers::ln2; }

const Format& format_of(Term x) {
  static constexpr Format kSingle{23, 127, 0x1.62e4p-1, 0x1.7f7d1cf79abcap-20, kExp32, kLog32};
  static constexpr Format kDouble{52, 1023, 0x1.62e42fefa4p-1, -0x1.8432a1b0e2634p-43, kExp64, kLog64};
  return x.is_double() ? kDouble : kSingle;
}

// The power of two whose biased exponent is in the low bits of `exponent`.
Term power_of_two(Term exponent, Term like) { return (exponent << format_of(like).fraction_bits).as(like.element()); }

// x = n ln 2 + rest, where |rest| is at most ln(2) / 2.
struct Reduced {
  Term shifted;  // a float with n + offset in its low bits
  Term rest;
};

Reduced reduce(Term x, int offset) {
  const Format& format = format_of(x);
  const double shifter = format.integer_shifter() + offset;
  const Term shifted = multiply_add(x, std::numbers::log2e, shifter);
  const Term n = shifted - shifter;
  return {shifted, multiply_add(n, -format.ln2_low, multiply_add(n, -format.ln2_high, x))};
}

Term expm1_of_rest(Term rest) {
  return multiply_add(rest * rest, polynomial(rest, format_of(rest).exp_polynomial), rest);
}

// Needs an x that is at most a little past where exp overflows.
Term exp_of_bounded(Term x, Instructions available) {
  const Format& format = format_of(x);
  const int bits = x.width() * x.type().lanes;
  const bool scales = available.scaling && (bits == 128 || bits == 256 || bits == 512);
  const auto [shifted, rest] =
      scales ? reduce(x, 0) : reduce(at_least(x, log_of_power(-1.5 * format.bias)), 2 * format.bias);
  const Term mantissa = multiply_add(multiply_add(polynomial(rest, format.exp_polynomial), rest, 1), rest, 1);
  if (scales) {
    // An underflow takes this instruction hundreds of cycles, and masks put minus infinity in many lanes.
    const Term is_zero = x < log_of_power(-format.bias - format.fraction_bits - 0.5);
    const Term n = shifted - format.integer_shifter();
    return x.with(x.builder().append({.opcode = kernel::Opcode::kScale,
                                      .type = x.type(),
                                      .operands = {select(is_zero, 0, mantissa).value(), n.value()}}));
  }
  // 2^n comes as two factors, so that subnormal and infinite results need no test.
  const Term half = shifted.bits() >> 1;
  return mantissa * power_of_two(half, x) * power_of_two(shifted.bits() - half, x);
}

// With x = n ln 2 + r, the addition formulas need only powers of two and the even and odd half of exp's polynomial.
// The halves are doubled and the powers halved, since cosh(n ln 2) overflows before cosh(x) does.
struct Hyperbolic {
  Term half_sinh_n, half_cosh_n;
  Term twice_sinh_r, twice_cosh_r_minus_2;
};

Hyperbolic hyperbolic_parts(Term x) {
  const Format& format = format_of(x);
  const int quarter = format.bias - 2;
  const auto [shifted, r] = reduce(at_most(abs(x), log_of_power(format.bias + 2.25)), quarter);
  const Term rising = power_of_two(shifted.bits(), x);
  // Far out the falling term is lost in rounding; its exponent only must not wrap.
  const Term bounded = at_most(shifted, format.integer_shifter() + quarter + format.fraction_bits).bits();
  const Term falling = power_of_two(bounded.like(2 * quarter) - bounded, x);

  std::vector<double> even;
  std::vector<double> odd;
  size_t power = format.exp_polynomial.size();
  for (double coefficient : format.exp_polynomial) (--power % 2 == 0 ? even : odd).push_back(2 * coefficient);
  const Term square = r * r;
  return {rising - falling, rising + falling, multiply_add(r * square, polynomial(square, odd), r + r),
          square * polynomial(square, even)};
}

// Needs a positive, finite, normal x. Gives log(x) + exponent_offset * ln 2.
Term log_of_scaled(Term x, Term exponent_offset) {
  const Format& format = format_of(x);
  // x = 2^e (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).
  const Term low = x.like(std::numbers::sqrt2 / 2).bits();
  const Term moved = x.bits() + (x.like(1).bits() - low);
  const uint64_t fraction_mask = (uint64_t{1} << static_cast<unsigned>(format.fraction_bits)) - 1;
  const Term f = ((moved & fraction_mask) + low).as(x.element()) - 1;
  const Term shifter = x.like(format.integer_shifter());
  const Term e =
      ((moved >> format.fraction_bits) | shifter.bits()).as(x.element()) - (shifter + format.bias - exponent_offset);
  // log(1 + f) = 2 atanh(s), and 2 s = f - s f keeps the error of s out of the leading term.
  const Term s = f / (f + 2);
  const Term square = s * s;
  const Term correction = multiply_add(square, polynomial(square, format.log_polynomial), -f);
  return multiply_add(e, format.ln2_high, f + multiply_add(s, correction, e * format.ln2_low));
}

Term polynomial_for(Term x, std::span<const double> single, std::span<const double> wide) {
  return polynomial(x, x.is_double() ? wide : single);
}

// `usual` where x is positive and finite, else what log gives there.
Term with_log_limits(Term x, Term usual) {
  const Term not_positive = select(equal(x, 0), -kInfinity, x.like(std::numeric_limits<double>::quiet_NaN()));
  return select(x > 0, select(x < kInfinity, usual, x), not_positive);
}

}  // namespace

Term exp(Term x, Instructions available) {
  return exp_of_bounded(at_most(x, log_of_power(format_of(x).bias + 2)), available);
}

Term expm1(Term x) {
  const Format& format = format_of(x);
  const Term above = at_least(x, log_of_power(-format.fraction_bits - 4));
  const auto [shifted, rest] = reduce(at_most(above, log_of_power(format.bias + 1.25)), format.bias - 1);
  // Halved, since 2^n overflows before the result does.
  const Term half_power = power_of_two(shifted.bits(), x);
  const Term half = multiply_add(half_power, expm1_of_rest(rest), half_power - 0.5);
  return select(abs(x) < std::ldexp(1, -format.fraction_bits - 2), x, half + half);
}

Term logistic(Term x, Instructions available) {
  const Term small = exp_of_bounded(-abs(x), available);
  return select(x >= 0, 1, small) / (small + 1);
}

Term tanh(Term x) {
  const Format& format = format_of(x);
  const Term magnitude = abs(x);
  const auto [shifted, rest] =
      reduce(at_most(magnitude + magnitude, log_of_power(format.fraction_bits + 4)), format.bias);
  const Term power = power_of_two(shifted.bits(), x);
  const Term growth = multiply_add(power, expm1_of_rest(rest), power - 1);
  return with_sign_of(growth / (growth + 2), x);
}

Term sinh(Term x) {
  const Hyperbolic parts = hyperbolic_parts(x);
  const Term rest = multiply_add(parts.half_cosh_n, parts.twice_sinh_r, parts.half_sinh_n * parts.twice_cosh_r_minus_2);
  return with_sign_of(rest + parts.half_sinh_n + parts.half_sinh_n, x);
}

Term cosh(Term x) {
  const Hyperbolic parts = hyperbolic_parts(x);
  const Term rest = multiply_add(parts.half_sinh_n, parts.twice_sinh_r, parts.half_cosh_n * parts.twice_cosh_r_minus_2);
  return rest + parts.half_cosh_n + parts.half_cosh_n;
}

Term log(Term x) {
  const Format& format = format_of(x);
  const Term is_subnormal = x < std::ldexp(1, 1 - format.bias);
  const Term normal = select(is_subnormal, x * std::ldexp(1, format.fraction_bits), x);
  return with_log_limits(x, log_of_scaled(normal, select(is_subnormal, -format.fraction_bits, x.like(0))));
}

Term log_of_normal(Term x) { return log_of_scaled(x, x.like(0)); }

Term log1p(Term x) {
  const Term sum = x + 1;
  const Term lost = x - (sum - 1);
  return select(equal(sum, 1), x, with_log_limits(sum, log_of_normal(sum) + lost / sum));
}

Term erf(Term x) {
  const Term magnitude = abs(x);
  const Term center = multiply_add(polynomial_for(x * x, kErfCenter32, kErfCenter64), magnitude, magnitude);
  const Term fourth_root = polynomial_for(at_most(magnitude, x.is_double() ? 6 : 4) - 1, kErfTail32, kErfTail64);
  const Term root = fourth_root * fourth_root;
  const Term tail = multiply_add(-root, root, 1);
  return with_sign_of(select(magnitude >= 1, tail, center), x);
}

Term erf_inv(Term x) {
  const Term magnitude = abs(x);
  const Term gap = (x.like(1) - magnitude) * (magnitude + 1);
  const Term w = abs(log_of_normal(gap));
  const Term root = sqrt(w);
  Term tail = polynomial_for(root - 3, kErfInvTail32, kErfInvTail64);
  if (x.is_double()) tail = select(root < 4, tail, polynomial(root - 5, kErfInvFarTail64));
  const Term ratio = select(w < 4, polynomial_for(w - 2, kErfInvCenter32, kErfInvCenter64), tail);
  const Term outside = select(equal(magnitude, 1), kInfinity, x.like(std::numeric_limits<double>::quiet_NaN()));
  return x * select(magnitude < 1, ratio, outside);
}

}  // namespace steppe::codegen
