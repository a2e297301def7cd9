// exp2 and log2. Whole exponents are split off, so that powers of two are exact.
#include <numbers>

#include "legalize/elementwise.h"
#include "legalize/expansions.h"

namespace steppe::legalize {
namespace {

using enum ElementType;
using std::numbers::ln2;
using std::numbers::log2e;

// The largest n for which 2^n and 2^-n are both normal.
int exponent_limit(Value x) { return float_format(x.element()).bias - 1; }

Value clamped(Value x, int limit) { return minimum(maximum(x, -limit), limit); }

// Needs whole numbers within the limit.
Value power_of_two(Value n) {
  const FloatFormat format = float_format(n.element());
  const Value exponent = convert(n, n.element() == kFloat64 ? kInt64 : kInt32) + format.bias;
  return bitcast(exponent << format.mantissa_bits, n.element());
}

Value real_exp2(Value x) {
  x = clamped(x, 2 * exponent_limit(x));
  const Value n = unary("round_nearest_even", x);
  const Value half = unary("floor", n * 0.5);
  return unary("exponential", (x - n) * ln2) * power_of_two(half) * power_of_two(n - half);
}

Value real_log2(Value x) {
  const Value n = clamped(unary("round_nearest_even", unary("log", x) * log2e), exponent_limit(x));
  return n + (unary("log", x * power_of_two(-n)) * log2e);
}

// A complex factor would turn the zero beside an infinity into NaN.
Value scale_parts(Value z, double factor) {
  const auto part = [&](const char* name) { return elementwise(name, part_type(z.element()), {z}) * factor; };
  return elementwise("complex", z.element(), {part("real"), part("imag")});
}

}  // namespace

Values expand_base_two(const Site& site) {
  const Value x = site.operands[0];
  const bool is_exp = site.op.name == "exp2";
  if (is_complex(x.element())) {
    return {is_exp ? unary("exponential", scale_parts(x, ln2)) : scale_parts(unary("log", x), log2e)};
  }
  const Value wide = convert(x, x.element() == kFloat64 ? kFloat64 : kFloat32);
  return {convert(is_exp ? real_exp2(wide) : real_log2(wide), x.element())};
}

}  // namespace steppe::legalize
