// The functions that libm lacks. Poles and arguments outside the domain give what XLA gives.
#pragma once

namespace steppe::reference {

long double erf_inv(long double x);
long double bessel_i1e(long double x);
long double digamma(long double x);
long double polygamma(long double n, long double x);
// Hurwitz's: the sum of (q + k)^-s over k from 0.
long double zeta(long double s, long double q);

}  // namespace steppe::reference
