#include "codegen/cpu/special_functions.h"

#include <array>
#include <cmath>
#include <limits>
#include <numbers>

namespace steppe::codegen {
namespace {

// The extra bits absorb cancellation, and the extra range keeps n! finite.
using Wide = long double;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr Wide kPi = std::numbers::pi_v<Wide>;
constexpr Wide kNegligible = 1e-19L;

// B(2), B(4) and so on. From kAsymptotic up, the series that stop with them have converged.
constexpr std::array<Wide, 10> kBernoulli{1.0L / 6,       -1.0L / 30, 1.0L / 42,      -1.0L / 30,     5.0L / 66,
                                          -691.0L / 2730, 7.0L / 6,   -3617.0L / 510, 43867.0L / 798, -174611.0L / 330};
constexpr Wide kAsymptotic = 12;

bool is_integer(double x) { return std::floor(x) == x; }
bool is_even(double x) { return std::fmod(x, 2) == 0; }

Wide digamma_of_positive(Wide x) {
  Wide sum = 0;
  while (x < kAsymptotic) sum -= 1 / x++;
  sum += std::log(x) - (0.5L / x);
  Wide power = 1;
  int order = 0;
  for (Wide bernoulli : kBernoulli) {
    order += 2;
    power /= x * x;
    sum -= bernoulli * power / order;
  }
  return sum;
}

// Sums directly until the Euler-Maclaurin formula converges fast, or the rest no longer counts.
Wide zeta_of_positive(Wide s, Wide q) {
  Wide sum = 0;
  while (q < s + kAsymptotic) {
    const Wide term = std::pow(q, -s);
    sum += term;
    if (term * (1 + (q / (s - 1))) <= sum * kNegligible) return sum;
    q += 1;
  }
  const Wide first = std::pow(q, -s);
  sum += (std::pow(q, 1 - s) / (s - 1)) + (first / 2);
  Wide factor = first * s / (2 * q);
  int order = 0;
  for (Wide bernoulli : kBernoulli) {
    order += 2;
    sum += bernoulli * factor;
    factor *= (s + order - 1) / q * (s + order) / q / ((order + 1) * (order + 2));
  }
  return sum;
}

Wide wide_zeta(double s, double q) {
  if (s == 1) return kInfinity;
  if (s < 1 || std::isnan(s) || std::isnan(q)) return kNan;
  if (q > 0) return std::isinf(q) ? 0 : zeta_of_positive(s, q);
  if (!is_integer(s)) return kNan;
  if (is_integer(q)) return is_even(s) ? kInfinity : kNan;
  // The terms below zero are those of another sum, mirrored.
  const Wide mirrored = zeta_of_positive(s, Wide{std::ceil(q)} - q);
  const Wide beyond = zeta_of_positive(s, 1 - Wide{q});
  const Wide positive = zeta_of_positive(s, Wide{q} - std::floor(q));
  return is_even(s) ? positive + mirrored - beyond : positive - mirrored + beyond;
}

}  // namespace

double digamma(double x) {
  if (x > 0) return static_cast<double>(digamma_of_positive(x));
  if (is_integer(x) || std::isnan(x)) return kNan;
  const Wide reflection = kPi / std::tan(kPi * (x - std::round(x)));
  return static_cast<double>(digamma_of_positive(1 - Wide{x}) - reflection);
}

double zeta(double s, double q) { return static_cast<double>(wide_zeta(s, q)); }

double polygamma(double n, double x) {
  if (n == 0) return digamma(x);
  if (n < 0 || !is_integer(n)) return kNan;
  const Wide magnitude = std::tgamma(Wide{n} + 1) * wide_zeta(n + 1, x);
  return static_cast<double>(is_even(n) ? -magnitude : magnitude);
}

double bessel_i1e(double x) {
  if (std::isnan(x)) return x;
  // From here, the asymptotic series gets below kNegligible before it diverges.
  constexpr Wide kFar = 25;
  const Wide magnitude = std::abs(x);
  const bool is_far = magnitude > kFar;
  Wide sum = 1;
  Wide term = 1;
  for (int k = 1; std::abs(term) > sum * kNegligible; ++k) {
    const int odd = (2 * k) - 1;
    term *= is_far ? ((odd * odd) - 4) / (8 * magnitude * k) : magnitude * magnitude / (4 * k * (k + 1));
    sum += term;
  }
  const Wide scale = is_far ? 1 / std::sqrt(2 * kPi * magnitude) : std::exp(-magnitude) * magnitude / 2;
  return std::copysign(static_cast<double>(sum * scale), x);
}

}  // namespace steppe::codegen
