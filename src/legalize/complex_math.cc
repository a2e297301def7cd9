#include "legalize/complex_math.h"

#include <cmath>
#include <limits>
#include <numbers>

#include "base/arithmetic.h"

namespace steppe::legalize {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kHalfPi = std::numbers::pi / 2;
constexpr double kLog2 = std::numbers::ln2;
// From here on, 1 + x * x is x * x even in float64.
constexpr double kDwarfsOne = 0x1p28;

Value exp(Value x) { return unary("exponential", x); }
Value expm1(Value x) { return unary("exponential_minus_one", x); }
Value log(Value x) { return unary("log", x); }
Value log1p(Value x) { return unary("log_plus_one", x); }
Value sin(Value x) { return unary("sine", x); }
Value cos(Value x) { return unary("cosine", x); }
Value atan2(Value y, Value x) { return binary("atan2", y, x); }

Value number(Value beside, double value) { return Operand(value).beside(beside); }
Complex real_number(Complex beside, double value) { return {number(beside.re, value), number(beside.re, 0)}; }
Complex undefined(Complex beside) { return {number(beside.re, kNan), number(beside.re, kNan)}; }
int max_exponent(Value x) { return float_format(x.element()).bias; }

Complex operator*(Complex z, Value factor) { return {z.re * factor, z.im * factor}; }
Complex convert(Complex z, ElementType part) { return {convert(z.re, part), convert(z.im, part)}; }
Value larger_part(Complex z) { return maximum(abs(z.re), abs(z.im)); }
Value norm(Complex z) { return (z.re * z.re) + (z.im * z.im); }
Value is_infinite(Complex z) { return is_infinite(z.re) | is_infinite(z.im); }
Value is_finite(Complex z) { return is_finite(z.re) & is_finite(z.im); }
Value is_zero(Complex z) { return equal(z.re, 0) & equal(z.im, 0); }

// Turns an odd function that is real on the real axis into its circular or hyperbolic twin.
Complex swapped(Complex z) { return {z.im, z.re}; }

// A power of two, with exact square and cube roots, that brings numbers of some size to where their squares are normal.
class Scale {
 public:
  explicit Scale(Value size)
      : is_large_(size > std::ldexp(1, max_exponent(size) * 2 / 5)),
        is_small_(size < std::ldexp(1, -max_exponent(size) * 2 / 5)),
        size_(size),
        exponent_(round_up(max_exponent(size) * 7 / 10, 6)) {}

  // Raised to 1 / root.
  Value factor(int root = 1) const { return choose(std::exp2(-exponent_ / root), std::exp2(exponent_ / root), 1); }
  Value logarithm() const { return choose(-exponent_ * kLog2, exponent_ * kLog2, 0); }

 private:
  Value choose(double large, double small, double otherwise) const {
    return select(is_large_, large, select(is_small_, small, number(size_, otherwise)));
  }

  Value is_large_, is_small_, size_;
  double exponent_;
};

// Whether exp(x) is close to overflow, or past it. A product with it then takes two steps of exp(x / 2).
Value is_steep(Value x) { return x > max_exponent(x) * kLog2; }

// The cosine of the imaginary part. An infinite real part decides the result's size even at an unknown angle.
Value cosine_of_angle(Complex z) { return select(is_infinite(z.re) & ~is_finite(z.im), 1, cos(z.im)); }

// sinh(x) is sine * rest, and cosh(x) is cosine * rest.
struct Hyperbolic {
  Value sine, cosine, rest;
};

Hyperbolic hyperbolic(Value x) {
  const Value steep = is_steep(abs(x));
  const Value root = exp(abs(x) * 0.5);
  return {select(steep, copy_sign(root * 0.5, x), unary("chlo.sinh", x)),
          select(steep, root * 0.5, unary("chlo.cosh", x)), select(steep, root, 1)};
}

Value log_abs(Complex z) {
  const Value larger = larger_part(z);
  const Value smaller = minimum(abs(z.re), abs(z.im));
  const Scale scale(larger);
  const Value near_one = 0.5 * log1p(((larger - 1) * (larger + 1)) + (smaller * smaller));
  const Value elsewhere = (0.5 * log(norm(z * scale.factor()))) - scale.logarithm();
  return select(is_infinite(z), kInfinity, select((larger > 0.5) & (larger < 2), near_one, elsewhere));
}

// For a quotient that the formula makes NaN in both parts.
Complex limit_of_quotient(Complex a, Complex b) {
  const auto direction = [](Complex z) {
    const auto unit = [](Value x) { return copy_sign(convert(is_infinite(x), x.element()), x); };
    return select(is_infinite(z), {unit(z.re), unit(z.im)}, z);
  };
  const Complex divisor = direction(b);
  const Value size =
      select(is_infinite(a) & is_finite(b), kInfinity, select(is_infinite(b) & is_finite(a), 0, number(a.re, kNan)));
  return select(is_zero(b), a * copy_sign(kInfinity, b.re), direction(a) * Complex{divisor.re, -divisor.im} * size);
}

// What asin and acos share, after Kahan's "Branch cuts for complex elementary functions".
struct Arc {
  Complex below, above;  // the square roots of 1 - z and 1 + z
  Value is_far;
  Value height;  // the imaginary part of asin(z)
};

Arc arc(Complex z) {
  const Complex below = sqrt(Complex{1 - z.re, -z.im});
  const Complex above = sqrt(Complex{1 + z.re, z.im});
  const Value is_far = (larger_part(z) > kDwarfsOne) | is_infinite(z);
  const Value near = unary("chlo.asinh", (below.re * above.im) - (below.im * above.re));
  return {below, above, is_far, copy_sign(select(is_far, log_abs(z) + kLog2, near), z.im)};
}

}  // namespace

Complex operator*(Complex a, Complex b) { return {(a.re * b.re) - (a.im * b.im), (a.re * b.im) + (a.im * b.re)}; }

// Smith's method, with both sides moved away from the ends of the range.
Complex operator/(Complex a, Complex b) {
  const Value size = maximum(larger_part(a), larger_part(b));
  const int reach = max_exponent(size) - 1;
  const Value factor =
      select(size > std::ldexp(1, reach), 0.5, select(size < std::ldexp(1, -reach / 2), 0x1p64, number(size, 1)));
  const Complex top = a * factor;
  const Complex bottom = b * factor;
  const Value is_upright = abs(b.re) < abs(b.im);
  const auto [major, minor] = select(is_upright, swapped(bottom), bottom);
  const Value ratio = minor / major;
  const Complex turned = top * Complex{select(is_upright, ratio, 1), -select(is_upright, 1, ratio)};
  const Value length = major + (minor * ratio);
  const Complex quotient{turned.re / length, turned.im / length};
  return select(is_nan(quotient.re) & is_nan(quotient.im), limit_of_quotient(a, b), quotient);
}

Value abs(Complex z) {
  const Scale scale(larger_part(z));
  return select(is_infinite(z), kInfinity, sqrt(norm(z * scale.factor())) * scale.factor(-1));
}

Complex sign(Complex z) {
  const Complex scaled = z * Scale(larger_part(z)).factor();
  const Value length = sqrt(norm(scaled));
  return select(is_zero(z), real_number(z, 0), {scaled.re / length, scaled.im / length});
}

Complex square(Complex z) {
  return {select(is_finite(z) & equal(abs(z.re), abs(z.im)), 0, (z.re - z.im) * (z.re + z.im)), z.re * z.im * 2};
}

Complex sqrt(Complex z) {
  const Scale scale(larger_part(z));
  const Complex scaled = z * scale.factor();
  const Value root = sqrt((abs(scaled.re) + sqrt(norm(scaled))) * 0.5) * scale.factor(-2);
  const Value major = select(is_infinite(z), kInfinity, root);
  const Value minor = select(is_infinite(z.im) | is_zero(z), major, abs(z.im) / (major * 2));
  const Value is_left = z.re < 0;
  return {select(is_left, minor, major), copy_sign(select(is_left, major, minor), z.im)};
}

Complex rsqrt(Complex z) { return real_number(z, 1) / sqrt(z); }

Complex cbrt(Complex z) {
  const Scale scale(larger_part(z));
  const Value root = unary("cbrt", sqrt(norm(z * scale.factor()))) * scale.factor(-3);
  const Value length = select(is_infinite(z), kInfinity, root);
  const Value angle = atan2(z.im, z.re) / 3;
  return {length * cos(angle), select(equal(angle, 0), angle, length * sin(angle))};
}

Complex exp(Complex z) {
  const Value steep = is_steep(z.re);
  const Value first = exp(select(steep, z.re * 0.5, z.re));
  const Value rest = select(steep, first, 1);
  const Value is_real = equal(z.im, 0) | (equal(z.re, -kInfinity) & ~is_finite(z.im));
  return {first * cosine_of_angle(z) * rest, select(is_real, copy_sign(0, z.im), first * sin(z.im) * rest)};
}

Complex expm1(Complex z) {
  const Complex whole = exp(z);
  const Value half_sine = sin(z.im * 0.5);
  const Value near_zero = (expm1(z.re) * cos(z.im)) - (half_sine * half_sine * 2);
  const Complex result{select(abs(z.re) < 1, near_zero, whole.re - 1), whole.im};
  return select(is_finite(z.im), result, undefined(z));
}

Complex log(Complex z) { return {log_abs(z), atan2(z.im, z.re)}; }

Complex log1p(Complex z) {
  const Complex shifted = log(Complex{z.re + 1, z.im});
  const Value near_zero = 0.5 * log1p((z.re * (z.re + 2)) + (z.im * z.im));
  return {select(larger_part(z) < 0.5, near_zero, shifted.re), shifted.im};
}

Complex logistic(Complex z) {
  const Value is_left = z.re < 0;
  const Complex left = select(is_left, z, -z);
  const Complex small = exp(left);
  // The plain sum cancels near the poles.
  const Value half_cosine = cos(left.im * 0.5);
  const Value near_axis = (expm1(left.re) * cos(left.im)) + (half_cosine * half_cosine * 2);
  return select(is_left, small, real_number(z, 1)) / Complex{select(left.re > -1, near_axis, small.re + 1), small.im};
}

// The exponential magnifies the error of its argument, so that is always float64.
Complex power(Complex base, Complex exponent) {
  const Complex logarithm = log(convert(base, ElementType::kFloat64));
  const Complex wide = convert(exponent, ElementType::kFloat64);
  const Complex product = select(equal(wide.im, 0), logarithm * wide.re, logarithm * wide);
  const Complex result = convert(exp(product), base.re.element());
  const Complex of_zero = select(exponent.re > 0, real_number(base, 0), undefined(base));
  const Value is_one = is_zero(exponent) | is_zero({base.re - 1, base.im});
  return select(is_one, real_number(base, 1), select(is_zero(base), of_zero, result));
}

Complex sinh(Complex z) {
  const auto [sine, cosine, rest] = hyperbolic(z.re);
  return {select(equal(z.re, 0) & ~is_finite(z.im), z.re, sine * cosine_of_angle(z) * rest),
          select(equal(z.im, 0), z.im, cosine * sin(z.im) * rest)};
}

Complex cosh(Complex z) {
  const auto [sine, cosine, rest] = hyperbolic(z.re);
  const Value is_real = equal(z.im, 0) | (equal(z.re, 0) & ~is_finite(z.im));
  return {cosine * cosine_of_angle(z) * rest,
          select(is_real, copy_sign(0, z.re) * copy_sign(1, z.im), sine * sin(z.im) * rest)};
}

Complex tanh(Complex z) {
  constexpr double kSaturated = 20;  // tanh of this rounds to 1 in float64
  const Value sine = unary("chlo.sinh", z.re);
  const Value cosine = cos(z.im);
  const Value wave = sin(z.im) * cosine;
  const Value divisor = (sine * sine) + (cosine * cosine);
  const Value decay = exp(-abs(z.re));
  const Complex result =
      select((abs(z.re) > kSaturated) & is_finite(z.im), {copy_sign(1, z.re), wave * 4 * decay * decay},
             {sine * unary("chlo.cosh", z.re) / divisor, wave / divisor});
  const Value is_real = equal(z.im, 0) | (is_infinite(z.re) & ~is_finite(z.im));
  return {select(is_infinite(z.re), copy_sign(1, z.re), result.re), select(is_real, copy_sign(0, z.im), result.im)};
}

Complex sin(Complex z) { return swapped(sinh(swapped(z))); }
Complex cos(Complex z) { return cosh(Complex{-z.im, z.re}); }
Complex tan(Complex z) { return swapped(tanh(swapped(z))); }

Complex asin(Complex z) {
  const auto [below, above, is_far, height] = arc(z);
  const Value side = select(is_far, abs(z.im), (below.re * above.re) - (below.im * above.im));
  return {select(equal(z.re, 0), z.re, atan2(z.re, side)), height};
}

Complex acos(Complex z) {
  const auto [below, above, is_far, height] = arc(z);
  const Value angle = atan2(select(is_far, abs(z.im), below.re), select(is_far, z.re, above.re));
  return {select(equal(z.re, 0), kHalfPi, select(is_far, angle, angle * 2)), -height};
}

Complex acosh(Complex z) {
  const Complex circular = acos(z);
  return {abs(circular.im), copy_sign(circular.re, z.im)};
}

Complex atanh(Complex z) {
  const Value x = abs(z.re);
  const Value y = abs(z.im);
  const Value at_pole = equal(x, 1) & (y < 1 / kDwarfsOne);
  const Complex near{select(at_pole, (kLog2 - log(y)) * 0.5, log1p(x * 4 / norm({1 - x, y})) * 0.25),
                     atan2(y * 2, ((1 - x) * (1 + x)) - (y * y)) * 0.5};
  const Value length = abs(z);
  const Complex far{select(is_infinite(z), 0, x / length / length),
                    kHalfPi - select(is_infinite(z) & ~is_nan(y), 0, y / length / length)};
  const Complex result = select(length > kDwarfsOne, far, near);
  return {copy_sign(select(equal(x, 0), x, result.re), z.re), copy_sign(result.im, z.im)};
}

Complex asinh(Complex z) { return swapped(asin(swapped(z))); }
Complex atan(Complex z) { return swapped(atanh(swapped(z))); }

// -i log((x + iy) / sqrt(x * x + y * y)), whose sums cancel, and so are always float64.
Complex atan2(Complex y, Complex x) {
  const ElementType part = x.re.element();
  x = convert(x, ElementType::kFloat64);
  y = convert(y, ElementType::kFloat64);
  const Value factor = Scale(maximum(larger_part(x), larger_part(y))).factor();
  x = x * factor;
  y = y * factor;
  const Complex turn = log(Complex{x.re - y.im, x.im + y.re} / sqrt((x * x) + (y * y)));
  return convert(Complex{turn.im, -turn.re}, part);
}

}  // namespace steppe::legalize
