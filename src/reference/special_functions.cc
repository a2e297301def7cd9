#include "reference/special_functions.h"

#include <boost/math/special_functions/bernoulli.hpp>
#include <boost/math/special_functions/bessel.hpp>
#include <boost/math/special_functions/digamma.hpp>
#include <boost/math/special_functions/erf.hpp>
#include <cmath>
#include <limits>
#include <numbers>

namespace steppe::reference {
namespace {

constexpr long double kInfinity = std::numeric_limits<long double>::infinity();
constexpr long double kNaN = std::numeric_limits<long double>::quiet_NaN();

bool is_whole(long double x) { return x == std::floor(x); }
bool is_even(long double x) { return std::fmod(x, 2) == 0; }

// Euler-Maclaurin summation, for s > 1 and q > 0. Boost has only Riemann's function.
long double zeta_of_positive(long double s, long double q) {
  constexpr int kDirectTerms = 40;
  constexpr int kCorrections = 15;
  long double sum = 0;
  for (int k = 0; k < kDirectTerms; ++k) sum += std::pow(q + k, -s);
  const long double rest = q + kDirectTerms;
  const long double first = std::pow(rest, -s);
  if (first == 0) return sum;
  sum += (first * rest / (s - 1)) + (first / 2);
  long double factor = first * s / (2 * rest);
  for (int k = 1; k <= kCorrections; ++k) {
    sum += boost::math::unchecked_bernoulli_b2n<long double>(k) * factor;
    factor *= (s + (2 * k) - 1) * (s + (2 * k)) / (((2 * k) + 1) * ((2 * k) + 2) * rest * rest);
  }
  return sum;
}

}  // namespace

long double erf_inv(long double x) {
  if (std::fabs(x) == 1) return x * kInfinity;
  if (x == 0) return x;
  return std::fabs(x) < 1 ? boost::math::erf_inv(x) : kNaN;
}

long double bessel_i1e(long double x) {
  // I1 overflows soon after this, and here six terms of the asymptotic series are exact.
  constexpr long double kLarge = 10000;
  constexpr int kTerms = 6;
  if (x == 0 || std::isnan(x)) return x;
  if (x < 0) return -bessel_i1e(-x);
  if (x < kLarge) return boost::math::cyl_bessel_i(1, x) * std::exp(-x);
  long double sum = 1;
  long double term = 1;
  for (int k = 1; k < kTerms; ++k) {
    term *= ((((2 * k) - 1) * ((2 * k) - 1)) - 4) / (8 * k * x);
    sum += term;
  }
  return sum / std::sqrt(2 * std::numbers::pi_v<long double> * x);
}

long double digamma(long double x) {
  if (std::isnan(x) || (x <= 0 && is_whole(x))) return kNaN;
  return x == kInfinity ? x : boost::math::digamma(x);
}

long double polygamma(long double n, long double x) {
  if (n < 0 || !is_whole(n)) return kNaN;
  if (n == 0) return digamma(x);
  return (is_even(n) ? -1 : 1) * std::tgamma(n + 1) * zeta(n + 1, x);
}

long double zeta(long double s, long double q) {
  if (s == 1) return kInfinity;
  if (s < 1 || std::isnan(s) || std::isnan(q)) return kNaN;
  if (q > 0) return zeta_of_positive(s, q);
  if (is_whole(q)) return is_even(s) ? kInfinity : kNaN;
  if (!is_whole(s)) return kNaN;
  // The terms with a negative base are the difference of two more such sums.
  const long double fraction = q - std::floor(q);
  const long double sign = is_even(s) ? 1 : -1;
  return zeta_of_positive(s, fraction) + (sign * zeta_of_positive(s, 1 - fraction)) -
         (sign * zeta_of_positive(s, 1 - q));
}

}  // namespace steppe::reference
