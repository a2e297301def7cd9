// Complex functions as formulas on the two parts. None overflows before its result does. Infinities, NaN and signed
// zeros follow annex G of the C standard, as in NumPy. As in XLA, a product is the plain formula, and tanh of an
// imaginary number that is not finite is NaN in both parts.
#pragma once

#include "legalize/elementwise.h"

namespace steppe::legalize {

struct Complex {
  Value re, im;
};

inline Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
inline Complex operator-(Complex a, Complex b) { return {a.re - b.re, a.im - b.im}; }
inline Complex operator-(Complex z) { return {-z.re, -z.im}; }
inline Complex select(Value condition, Complex a, Complex b) {
  return {select(condition, a.re, b.re), select(condition, a.im, b.im)};
}

Complex operator*(Complex a, Complex b);
Complex operator/(Complex a, Complex b);
Value abs(Complex z);
Complex sign(Complex z);
Complex square(Complex z);
Complex sqrt(Complex z);
Complex rsqrt(Complex z);
Complex cbrt(Complex z);

Complex exp(Complex z);
Complex expm1(Complex z);
Complex log(Complex z);
Complex log1p(Complex z);
Complex logistic(Complex z);
Complex power(Complex base, Complex exponent);

Complex sinh(Complex z);
Complex cosh(Complex z);
Complex tanh(Complex z);
Complex sin(Complex z);
Complex cos(Complex z);
Complex tan(Complex z);

Complex asin(Complex z);
Complex acos(Complex z);
Complex atan(Complex z);
Complex asinh(Complex z);
Complex acosh(Complex z);
Complex atanh(Complex z);
Complex atan2(Complex y, Complex x);

}  // namespace steppe::legalize
