#include "reference/elementwise.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <map>
#include <string_view>

#include "reference/special_functions.h"

namespace steppe::reference {
namespace {

using stablehlo::Op;
using Operands = std::span<const Scalar>;
using Wide = long double;

template <typename Function>
using Table = std::map<std::string_view, Function*>;

template <typename Function>
Function* find(const Table<Function>& table, std::string_view name) {
  const auto found = table.find(name);
  return found == table.end() ? nullptr : found->second;
}

// In double, where each is correctly rounded. Rounding that again to a narrower type gives what rounding once would.
// A function of one operand ignores the second.
const Table<double(double, double)>& float_arithmetic() {
  static const Table<double(double, double)> kTable = {
      {"abs", [](double x, double) { return std::fabs(x); }},
      {"add", [](double x, double y) { return x + y; }},
      {"ceil", [](double x, double) { return std::ceil(x); }},
      {"chlo.square", [](double x, double) { return x * x; }},
      {"divide", [](double x, double y) { return x / y; }},
      {"floor", [](double x, double) { return std::floor(x); }},
      {"imag", [](double, double) { return 0.0; }},
      {"multiply", [](double x, double y) { return x * y; }},
      {"negate", [](double x, double) { return -x; }},
      {"real", [](double x, double) { return x; }},
      {"remainder", [](double x, double y) { return std::fmod(x, y); }},
      {"round_nearest_afz", [](double x, double) { return std::round(x); }},
      {"round_nearest_even", [](double x, double) { return std::rint(x); }},
      {"sign", [](double x, double) { return x == 0 || std::isnan(x) ? x : std::copysign(1.0, x); }},
      {"sqrt", [](double x, double) { return std::sqrt(x); }},
      {"subtract", [](double x, double y) { return x - y; }},
  };
  return kTable;
}

Wide log_gamma(Wide x) {
  int sign = 0;
  return lgammal_r(x, &sign);
}

// In long double, so that the library's own error vanishes in the rounding.
const Table<Wide(Wide, Wide)>& math_functions() {
  static const Table<Wide(Wide, Wide)> kTable = {
      {"atan2", [](Wide y, Wide x) { return std::atan2(y, x); }},
      {"cbrt", [](Wide x, Wide) { return std::cbrt(x); }},
      {"cosine", [](Wide x, Wide) { return std::cos(x); }},
      {"exp2", [](Wide x, Wide) { return std::exp2(x); }},
      {"exponential", [](Wide x, Wide) { return std::exp(x); }},
      {"exponential_minus_one", [](Wide x, Wide) { return std::expm1(x); }},
      {"log", [](Wide x, Wide) { return std::log(x); }},
      {"log2", [](Wide x, Wide) { return std::log2(x); }},
      {"log_plus_one", [](Wide x, Wide) { return std::log1p(x); }},
      {"logistic", [](Wide x, Wide) { return 1 / (1 + std::exp(-x)); }},
      {"power", [](Wide x, Wide y) { return std::pow(x, y); }},
      {"rsqrt", [](Wide x, Wide) { return 1 / std::sqrt(x); }},
      {"sine", [](Wide x, Wide) { return std::sin(x); }},
      {"tan", [](Wide x, Wide) { return std::tan(x); }},
      {"tanh", [](Wide x, Wide) { return std::tanh(x); }},
      {"chlo.acos", [](Wide x, Wide) { return std::acos(x); }},
      {"chlo.acosh", [](Wide x, Wide) { return std::acosh(x); }},
      {"chlo.asin", [](Wide x, Wide) { return std::asin(x); }},
      {"chlo.asinh", [](Wide x, Wide) { return std::asinh(x); }},
      {"chlo.atan", [](Wide x, Wide) { return std::atan(x); }},
      {"chlo.atanh", [](Wide x, Wide) { return std::atanh(x); }},
      {"chlo.bessel_i1e", [](Wide x, Wide) { return bessel_i1e(x); }},
      {"chlo.cosh", [](Wide x, Wide) { return std::cosh(x); }},
      {"chlo.digamma", [](Wide x, Wide) { return digamma(x); }},
      {"chlo.erf", [](Wide x, Wide) { return std::erf(x); }},
      {"chlo.erf_inv", [](Wide x, Wide) { return erf_inv(x); }},
      {"chlo.erfc", [](Wide x, Wide) { return std::erfc(x); }},
      {"chlo.lgamma", [](Wide x, Wide) { return log_gamma(x); }},
      {"chlo.polygamma", polygamma},
      {"chlo.sinh", [](Wide x, Wide) { return std::sinh(x); }},
      {"chlo.tan", [](Wide x, Wide) { return std::tan(x); }},
      {"chlo.zeta", zeta},
  };
  return kTable;
}

const Table<bool(double)>& float_tests() {
  static const Table<bool(double)> kTable = {
      {"is_finite", [](double x) { return std::isfinite(x); }},
      {"chlo.is_inf", [](double x) { return std::isinf(x); }},
      {"chlo.is_neg_inf", [](double x) { return std::isinf(x) && x < 0; }},
      {"chlo.is_pos_inf", [](double x) { return std::isinf(x) && x > 0; }},
  };
  return kTable;
}

// Operands extended to 64 bits. The result wraps to the type afterwards.
struct Integers {
  ElementType type;
  uint64_t x, y;

  bool negative(uint64_t value) const { return is_signed_integer(type) && static_cast<int64_t>(value) < 0; }
  uint64_t magnitude(uint64_t value) const { return negative(value) ? -value : value; }
  uint64_t width() const { return bit_width(type); }
  uint64_t bits() const { return encode(type, Scalar::integer(type, x)); }
};

constexpr uint64_t kAllOnes = ~uint64_t{0};

uint64_t integer_divide(Integers a) {
  if (a.y == 0) return kAllOnes;
  const uint64_t quotient = a.magnitude(a.x) / a.magnitude(a.y);
  return a.negative(a.x) == a.negative(a.y) ? quotient : -quotient;
}

uint64_t integer_power(Integers a) {
  if (a.negative(a.y) && a.magnitude(a.x) != 1) return 0;
  uint64_t result = 1;
  for (uint64_t base = a.x, exponent = a.magnitude(a.y); exponent != 0; exponent /= 2, base *= base) {
    if (exponent % 2 == 1) result *= base;
  }
  return result;
}

uint64_t integer_sign(Integers a) {
  if (a.x == 0) return 0;
  return a.negative(a.x) ? kAllOnes : 1;
}

// The top bit is copied even in an unsigned type.
uint64_t shift_right_arithmetic(Integers a) {
  const auto at_top = static_cast<int64_t>(a.x << (64 - a.width()));
  return (at_top >> (64 - a.width())) >> std::min(a.y, a.width() - 1);
}

const Table<uint64_t(Integers)>& integer_arithmetic() {
  static const Table<uint64_t(Integers)> kTable = {
      {"abs", [](Integers a) { return a.magnitude(a.x); }},
      {"add", [](Integers a) { return a.type == ElementType::kBool ? a.x | a.y : a.x + a.y; }},
      {"and", [](Integers a) { return a.x & a.y; }},
      {"chlo.square", [](Integers a) { return a.x * a.x; }},
      {"count_leading_zeros", [](Integers a) -> uint64_t { return a.width() - std::bit_width(a.bits()); }},
      {"divide", integer_divide},
      {"multiply", [](Integers a) { return a.x * a.y; }},
      {"negate", [](Integers a) { return -a.x; }},
      {"not", [](Integers a) { return ~a.x; }},
      {"or", [](Integers a) { return a.x | a.y; }},
      {"popcnt", [](Integers a) -> uint64_t { return std::popcount(a.bits()); }},
      {"power", integer_power},
      {"remainder", [](Integers a) { return a.x - (integer_divide(a) * a.y); }},
      {"shift_left", [](Integers a) { return a.y < a.width() ? a.x << a.y : 0; }},
      {"shift_right_arithmetic", shift_right_arithmetic},
      {"shift_right_logical", [](Integers a) { return a.y < a.width() ? a.bits() >> a.y : 0; }},
      {"sign", integer_sign},
      {"subtract", [](Integers a) { return a.x - a.y; }},
      {"xor", [](Integers a) { return a.x ^ a.y; }},
  };
  return kTable;
}

bool is_nan(ElementType type, Scalar x) { return is_float(type) && std::isnan(x.as_real()); }

Scalar maximum(ElementType type, Scalar x, Scalar y) {
  if (is_nan(type, x)) return x;
  return is_nan(type, y) || precedes(type, x, y) ? y : x;
}

Scalar minimum(ElementType type, Scalar x, Scalar y) {
  if (is_nan(type, x)) return x;
  return is_nan(type, y) || precedes(type, y, x) ? y : x;
}

Scalar next_after(ElementType type, Scalar from, Scalar towards) {
  const double x = from.as_real();
  const double y = towards.as_real();
  if (std::isnan(x) || std::isnan(y)) return Scalar::real(x + y);
  if (x == y) return towards;
  if (x == 0) return Scalar::real(std::copysign(decode(type, 1).as_real(), y));
  const bool away_from_zero = (y > x) == (x > 0);
  if (!away_from_zero && std::fabs(x) == decode(type, 1).as_real() && !format_of(type).is_only_exponent())
    return Scalar::real(std::copysign(0.0, x));
  return decode(type, away_from_zero ? encode(type, from) + 1 : encode(type, from) - 1);
}

ScalarFunction reduce_precision(const Op& op, ElementType type) {
  const BinaryFormat own = format_of(type);
  const BinaryFormat reduced = {
      .exponent_bits = static_cast<int>(std::min<int64_t>(op.integer("exponent_bits"), own.exponent_bits)),
      .mantissa_bits = static_cast<int>(std::min<int64_t>(op.integer("mantissa_bits"), own.mantissa_bits))};
  const double largest = reduced.exponent_bits < own.exponent_bits ? reduced.largest() : own.largest();
  const bool keeps_nan = op.integer("mantissa_bits") > 0;
  return [=](Operands operands) {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    const double x = operands[0].as_real();
    // Without a mantissa there is no NaN, and it is the stored exponent that a tie makes even.
    if (std::isnan(x) && !keeps_nan) return Scalar::real(kInfinity);
    Wide rounded = round_mantissa(x, reduced.mantissa_bits, own.min_exponent());
    const bool is_tie =
        !keeps_nan && std::isnormal(x) && 4 * Wide{x} == 3 * rounded && std::fabs(x) > own.smallest_normal();
    if (is_tie && (std::ilogb(x) + own.bias) % 2 == 0) rounded /= 2;
    if (std::fabs(rounded) > largest) return Scalar::real(x * kInfinity);
    const bool underflows = reduced.exponent_bits < own.exponent_bits && std::fabs(rounded) < reduced.smallest_normal();
    return Scalar::real(underflows ? std::copysign(0.0, x) : static_cast<double>(rounded));
  };
}

ScalarFunction compare(const Op& op, ElementType type) {
  const std::string& direction = op.text("comparison_direction");
  const bool if_less = direction == "LT" || direction == "LE" || direction == "NE";
  const bool if_equal = direction == "EQ" || direction == "LE" || direction == "GE";
  const bool if_greater = direction == "GT" || direction == "GE" || direction == "NE";
  const bool if_unordered = direction == "NE";
  const bool partial_order = is_float(type) && op.text("compare_type") != "TOTALORDER";
  return [=](Operands x) {
    if (partial_order && (is_nan(type, x[0]) || is_nan(type, x[1]))) return Scalar::boolean(if_unordered);
    if (partial_order ? x[0].as_real() == x[1].as_real() : x[0] == x[1]) return Scalar::boolean(if_equal);
    return Scalar::boolean(precedes(type, x[0], x[1]) ? if_less : if_greater);
  };
}

Scalar fused_multiply_add(ElementType type, Operands x) {
  const auto in = [&]<typename Real>(Real) {
    return std::fma(static_cast<Real>(x[0].as_real()), static_cast<Real>(x[1].as_real()),
                    static_cast<Real>(x[2].as_real()));
  };
  return Scalar::real(type == ElementType::kFloat32 ? in(0.0F) : in(0.0));
}

ScalarFunction float_function(const Op& op, ElementType type) {
  if (op.name == "fma") return [=](Operands x) { return fused_multiply_add(type, x); };
  if (op.name == "reduce_precision") return reduce_precision(op, type);
  if (op.name == "chlo.next_after") return [=](Operands x) { return next_after(type, x[0], x[1]); };
  if (auto* function = find(float_arithmetic(), op.name)) {
    return [=](Operands x) { return Scalar::real(function(x.front().as_real(), x.back().as_real())); };
  }
  if (auto* function = find(math_functions(), op.name)) {
    return [=](Operands x) {
      return Scalar::real(static_cast<double>(function(x.front().as_real(), x.back().as_real())));
    };
  }
  if (auto* test = find(float_tests(), op.name)) {
    return [=](Operands x) { return Scalar::boolean(test(x[0].as_real())); };
  }
  return nullptr;
}

ScalarFunction integer_function(const Op& op, ElementType type) {
  auto* function = find(integer_arithmetic(), op.name);
  if (function == nullptr) return nullptr;
  return [=](Operands x) {
    return Scalar::integer(type, function({.type = type, .x = x.front().as_unsigned(), .y = x.back().as_unsigned()}));
  };
}

}  // namespace

Scalar convert(Signature types, Scalar value) {
  const auto [from, to] = types;
  if (from == to) return value;
  const Wide number = numeric_value(from, value);
  if (to == ElementType::kBool) return Scalar::boolean(number != 0);
  if (is_float(to)) return Scalar::real(round_to(to, number));
  if (!is_float(from)) return Scalar::integer(to, value.as_unsigned());
  if (std::isnan(number)) return Scalar::integer(to, 0);
  if (number <= numeric_value(to, lowest_integer(to))) return lowest_integer(to);
  if (number >= numeric_value(to, highest_integer(to))) return highest_integer(to);
  const auto magnitude = static_cast<uint64_t>(std::fabs(number));
  return Scalar::integer(to, number < 0 ? -magnitude : magnitude);
}

ScalarFunction unrounded_function(const Op& op, Signature types) {
  const ElementType type = types.operand;
  if (op.name == "convert") return [=](Operands x) { return convert(types, x[0]); };
  if (op.name == "compare") return compare(op, type);
  if (op.name == "select") return [](Operands x) { return x[0].as_unsigned() != 0 ? x[1] : x[2]; };
  if (op.name == "maximum") return [=](Operands x) { return maximum(type, x[0], x[1]); };
  if (op.name == "minimum") return [=](Operands x) { return minimum(type, x[0], x[1]); };
  if (op.name == "clamp") return [=](Operands x) { return minimum(type, maximum(type, x[1], x[0]), x[2]); };
  ScalarFunction function = is_float(type) ? float_function(op, type) : integer_function(op, type);
  if (!function) throw SourceError(op.location, "the reference has no {} for {}", op.name, name_of(type));
  return function;
}

}  // namespace steppe::reference
