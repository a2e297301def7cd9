// The rare functions that SLEEF lacks, with CHLO's values at poles and outside their domains.
#pragma once

namespace steppe::codegen {

double digamma(double x);
// The Hurwitz zeta function: the sum of (q + k)^-s over k from 0.
double zeta(double s, double q);
double polygamma(double n, double x);
// exp(-|x|) times the modified Bessel function of the first kind and order 1.
double bessel_i1e(double x);

}  // namespace steppe::codegen
