// The methods of codegen/cpu/special_functions.cc, in the C that both dialects share.
#include "codegen/gpu/expression.h"

namespace steppe::codegen::gpu {
namespace {

constexpr std::string_view kFunctions = R"(#define PI REAL(3.14159265358979323846)
#define INFINITE ((real)as_f32(0x7f800000u))
#define NOT_A_NUMBER ((real)as_f32(0x7fc00000u))
DEVICE real bernoulli(int k) {
  return k == 1 ? REAL(1.) / 6 : k == 2 ? REAL(-1.) / 30 : k == 3 ? REAL(1.) / 42 : k == 4 ? REAL(-1.) / 30
       : k == 5 ? REAL(5.) / 66 : k == 6 ? REAL(-691.) / 2730 : k == 7 ? REAL(7.) / 6 : REAL(-3617.) / 510;
}
DEVICE bool is_whole(real x) { return floor(x) == x; }
DEVICE bool is_even(real x) { return is_whole(x / 2); }
DEVICE real digamma_of_positive(real x) {
  // With y = x + n and the root r: digamma(y) - digamma(r + n) has no cancellation near r, nor have the steps to it.
  const real root = REAL(1.4616321449683623);
  const real distance = (x - root) - ROOT_REST;
  const bool is_far = x > 12;
  const real y = is_far ? x : x + 12, z = root + 12;
  real sum = is_far ? log(x) - 1 / (2 * x) : log1p(distance / z) + distance / (2 * y * z);
  for (int i = 11; i >= 0 && !is_far; --i) sum += distance / (x + i) / (root + i);
  real power = 1, difference = 0;
  for (int k = 1; k <= 8; ++k) {
    // difference = z^-2k - y^-2k
    difference = difference / (z * z) + power * distance * (y + z) / (y * y * z * z);
    power /= y * y;
    sum += bernoulli(k) * (is_far ? -power : difference) / (2 * k);
  }
  return sum;
}
DEVICE real special_digamma(real x) {
  if (x > 0) return digamma_of_positive(x);
  if (is_whole(x) || x != x) return NOT_A_NUMBER;
  return digamma_of_positive(1 - x) - PI / tan(PI * (x - rint(x)));
}
DEVICE real zeta_in_units(real s, real q, real unit) {
  real sum = 0;
  for (; q < s + 12; q += 1) {
    const real term = pow(q / unit, -s);
    sum += term;
    if (term * (1 + q / (s - 1)) <= sum * REAL(1e-18)) return sum;
  }
  const real first = pow(q / unit, -s);
  real rest = first / 2, factor = first * s / (2 * q);
  for (int k = 1; k <= 8; ++k) {
    rest += bernoulli(k) * factor;
    factor *= (s + 2 * k - 1) / q * (s + 2 * k) / q / ((2 * k + 1) * (2 * k + 2));
  }
  return sum + (pow(q / unit, 1 - s) * unit / (s - 1) + rest);
}
DEVICE real zeta_of_positive(real s, real q) { return zeta_in_units(s, q, 1); }
DEVICE real special_zeta(real s, real q) {
  if (s == 1) return INFINITE;
  if (s < 1 || s != s || q != q) return NOT_A_NUMBER;
  if (q > 0) return q == INFINITE ? 0 : zeta_of_positive(s, q);
  if (!is_whole(s)) return NOT_A_NUMBER;
  if (is_whole(q)) return is_even(s) ? INFINITE : NOT_A_NUMBER;
  const real mirrored = zeta_of_positive(s, ceil(q) - q) - zeta_of_positive(s, 1 - q);
  return zeta_of_positive(s, q - floor(q)) + (is_even(s) ? mirrored : -mirrored);
}
DEVICE real special_polygamma(real n, real x) {
  if (n == 0) return special_digamma(x);
  if (n < 0 || !is_whole(n)) return NOT_A_NUMBER;
  // The zeta function alone may underflow where its product with the factorial does not.
  const real unit = x > 1 && x < INFINITE ? x : 1;
  real magnitude = unit == 1 ? special_zeta(n + 1, x) : zeta_in_units(n + 1, x, unit) / unit;
  for (real i = 1; i <= n && magnitude != 0 && fabs(magnitude) < INFINITE; i += 1) magnitude *= i / unit;
  return is_even(n) ? -magnitude : magnitude;
}
DEVICE real special_bessel_i1e(real x) {
  if (x != x) return x;
  const real size = fabs(x);
  const bool is_far = size > 25;
  real sum = 1, term = 1;
  for (int k = 1; fabs(term) > sum * REAL(1e-18); ++k) {
    term *= is_far ? ((2 * k - 1) * (2 * k - 1) - 4) / (8 * size * k) : size * size / (4 * k * (k + 1));
    sum += term;
  }
  return copysign(sum * (is_far ? 1 / sqrt(2 * PI) / sqrt(size) : exp(-size) * size / 2), x);
}
)";

}  // namespace

std::string special_functions(bool has_float64) {
  // ROOT_REST is what rounding took from digamma's positive root.
  const std::string types = has_float64
                                ? "typedef double real;\n#define REAL(x) x\n#define ROOT_REST 9.549995429965697e-17\n"
                                : "typedef float real;\n#define REAL(x) x##f\n#define ROOT_REST 1.243815e-8f\n";
  return types + std::string(kFunctions);
}

}  // namespace steppe::codegen::gpu
