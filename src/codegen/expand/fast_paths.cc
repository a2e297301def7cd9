#include "codegen/expand/fast_paths.h"

#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "codegen/expand/elementary.h"
#include "codegen/expand/polynomials.h"

namespace steppe::codegen {
namespace {

using enum ScalarOp;
using Numbers = std::span<const double>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// A constant is a sum of numbers of the format, each of which rounds what the ones before it leave.
struct Format {
  int fraction_bits;
  std::array<double, 3> half_pi;
  std::array<double, 2> atan_of_half;
  double largest_angle;  // for which those three parts are enough
  double moderate;       // between this and its inverse, no step of a quotient leaves the normal numbers
  Numbers sine, cosine, arctangent;
};

const Format& format_of(Term x) {
  static constexpr Format kSingle{23,
                                  {0x1.921fb6p0, -0x1.777a5cp-25, -0x1.ee59dap-50},
                                  {0x1.dac67p-2, 0x1.586ed4p-28},
                                  0x1p16,
                                  0x1p48,
                                  kSin32,
                                  kCos32,
                                  kAtan32};
  static constexpr Format kDouble{52,
                                  {std::numbers::pi / 2, 0x1.1a62633145c07p-54, -0x1.f1976b7ed8fbcp-110},
                                  {0x1.dac670561bb4fp-2, 0x1.a2b7f222f65e2p-56},
                                  0x1p30,
                                  0x1p400,
                                  kSin64,
                                  kCos64,
                                  kAtan64};
  return x.is_double() ? kDouble : kSingle;
}

struct Sum {
  Term high;
  Term low;  // what its rounding lost
};

// Needs: the first is the larger, or a multiple of the second's last place.
Sum add_exactly(Term first, Term second) {
  const Term high = first + second;
  return {high, (first - high) + second};
}

// A cosine is the sine a quarter turn later, so the two share all but their last few instructions.
FastPath sine(Term x, int quarter_turns) {
  const Format& format = format_of(x);
  const double shifter = std::ldexp(1.5, format.fraction_bits);
  const Term shifted = multiply_add(x, 2 / std::numbers::pi, shifter);
  const Term back = x.like(shifter) - shifted;
  const Term second = back * format.half_pi[1];
  const auto [r, lost] = add_exactly(multiply_add(back, format.half_pi[0], x), second);
  const Term rest = multiply_add(back, format.half_pi[2], multiply_add(back, format.half_pi[1], -second)) + lost;

  const Term square = r * r;
  const Term falling = r * -0.5;
  const Term parabola = multiply_add(falling, r, 1);
  const Term sine = r + multiply_add(r * square, polynomial(square, format.sine), rest * parabola);
  const Term small = multiply_add(-r, rest, multiply_add(falling, r, x.like(1) - parabola));
  const Term cosine = parabola + multiply_add(square * square, polynomial(square, format.cosine), small);

  const Term quadrant = shifted.bits() + quarter_turns;
  const Term size = select(equal(quadrant & 1, 0), sine, cosine);
  const Term value = (size.bits() ^ ((quadrant & 2) << (x.width() - 2))).as(x.element());
  return {quarter_turns == 0 ? select(equal(x, 0), x, value) : value, abs(x) < format.largest_angle};
}

// With c as 0, 1/2 or 1, atan(a / b) = atan(c) + atan((a - c b) / (b + c a)), whose numerator is exact.
FastPath arctangent(Term y, Term x) {
  const Format& format = format_of(x);
  const Term is_steep = abs(y) > abs(x);
  const Term a = select(is_steep, abs(x), abs(y));
  const Term b = select(is_steep, abs(y), abs(x));
  const Term is_low = a < b * (7.0 / 16);
  const Term is_high = a > b * (11.0 / 16);
  const auto by_range = [&](double middle, double high) {
    return select(is_low, 0, select(is_high, high, x.like(middle)));
  };
  const Term c = by_range(0.5, 1);
  const Term numerator = multiply_add(-c, b, a);
  const Sum denominator = add_exactly(b, c * a);
  const Term inverse = x.like(1) / denominator.high;
  const Term t = numerator * inverse;
  const Term remainder = multiply_add(-t, denominator.low, multiply_add(-t, denominator.high, numerator));
  const Term square = t * t;
  const Term low = multiply_add(remainder, inverse, by_range(format.atan_of_half[1], format.half_pi[1] / 2));
  const Term tail = multiply_add(t * square, polynomial(square, format.arctangent), low);
  const Sum angle = add_exactly(by_range(format.atan_of_half[0], format.half_pi[0] / 2), t);

  const Term is_left = x < 0;
  const Term quarters = select(is_steep, 1, select(is_left, 2, x.like(0)));
  const Term sign = select(is_steep ^ is_left, -1, x.like(1));
  const Sum turned = add_exactly(quarters * format.half_pi[0], sign * angle.high);
  const Term rest = multiply_add(sign, angle.low + tail, multiply_add(quarters, format.half_pi[1], turned.low));
  const double least = 1 / format.moderate;
  return {with_sign_of(turned.high + rest, y), (b < format.moderate) & (b > least) & ((a > least) | equal(a, 0))};
}

// Rounding may make the quotient one too large, but no remainder is ever rounded.
FastPath remainder(Term a, Term b) {
  const Term quotient = (abs(a) / abs(b)).apply(kFloor);
  const Term rest = multiply_add(-quotient, abs(b), abs(a));
  return {with_sign_of(select(rest < 0, rest + abs(b), rest), a),
          (quotient < std::ldexp(1, format_of(a).fraction_bits)) & (abs(b) < kInfinity)};
}

FastPath power_of_float32(Term base, Term exponent, Instructions available) {
  const Term logarithm = log_of_normal(base.to(ElementType::kFloat64));
  return {exp(logarithm * exponent.to(ElementType::kFloat64), available).to(base.element()),
          (base > 0) & (base < kInfinity) & (abs(exponent) < kInfinity)};
}

// In float64, which has digits to spare where terms cancel. A negative argument is reflected.
FastPath log_gamma_of_float32(Term given) {
  const Term x = given.to(ElementType::kFloat64);
  const Term size = abs(x);
  const Term logarithm = log_of_normal(size);
  const Term is_small = size < 1;
  const Term offset = size - select(is_small, 1, x.like(2));
  // Adding 0 makes its zeros positive.
  const Term center = multiply_add(offset * select(is_small, size, size - 1), polynomial(offset, kLgammaCenter), 0);
  const Term inverse = (given.like(1) / abs(given)).to(ElementType::kFloat64);
  const Term stirling = multiply_add(size - 0.5, logarithm, x.like(std::log(2 * std::numbers::pi) / 2) - size);
  const Term far = multiply_add(inverse, polynomial(inverse * inverse, kLgammaTail), stirling);
  const Term positive = select(size < 3, center - select(is_small, logarithm, x.like(0)), far);

  const Term from_pole = abs(x - x.apply(kRoundEven));
  const Term half = from_pole * (std::numbers::pi / 2);
  const Term sine = multiply_add(half * half * half, polynomial(half * half, kSin32), half);
  // The square of sin(pi x) x / pi, by the double angle.
  const Term scaled = sine * size * (2 / std::numbers::pi);
  const Term reflected = multiply_add(log_of_normal(scaled * scaled * multiply_add(-sine, sine, 1)), -0.5, -positive);
  return {select(x < 0, reflected, positive).to(given.element()), (size < kInfinity) & ((x > 0) | (from_pole > 0))};
}

// Below 1/2 it is that of x + 1, less log(x).
FastPath log_gamma_of_float64(Term x) {
  const Term logarithm = log_of_normal(x);
  const Term is_small = x < 0.5;
  const Term low = polynomial(x - select(is_small, 0.25, x.like(1.25)), kLgammaLow64);
  const Term ratio = select(x < 2, low, polynomial(x - 5, kLgammaHigh64));
  // (x - 1) (x - 2), in one rounding.
  const Term less = x - 1;
  const Term zeros = select(is_small, multiply_add(x, x, -x), multiply_add(less, less, -less));
  const Term near = multiply_add(zeros, ratio, select(is_small, -logarithm, x.like(0)));
  const Term inverse = x.like(1) / x;
  const Term rest =
      multiply_add(inverse, polynomial(inverse * inverse, kLgammaTail64), (std::log(2 * std::numbers::pi) - 1) / 2);
  const Term far = multiply_add(x - 0.5, logarithm - 1, rest);
  const double moderate = format_of(x).moderate;
  return {select(x < 8, near, far), (x > 1 / moderate) & (x < moderate)};
}

}  // namespace

std::optional<FastPath> fast_path(ScalarOp op, Term a, Term b, Instructions available) {
  switch (op) {
    case kSin: return sine(a, 0);
    case kCos: return sine(a, 1);
    case kAtan: return arctangent(a, a.like(1));
    case kAtan2: return arctangent(a, b);
    case kLgamma: return a.is_double() ? log_gamma_of_float64(a) : log_gamma_of_float32(a);
    case kRemainder: return remainder(a, b);
    case kPower: return a.is_double() ? std::nullopt : std::optional(power_of_float32(a, b, available));
    default: return std::nullopt;
  }
}

}  // namespace steppe::codegen
