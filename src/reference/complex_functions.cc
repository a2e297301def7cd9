#include "reference/complex_functions.h"

#include <algorithm>
#include <complex>
#include <map>
#include <numbers>
#include <optional>
#include <string_view>

namespace steppe::reference {
namespace {

using Wide = long double;
using Number = std::complex<Wide>;
using Box = Complex<Interval>;

constexpr Wide kOne = 1;
constexpr Wide kLn2 = std::numbers::ln2_v<Wide>;
constexpr Number kUnit = {0, 1};

Number exponential_minus_one(Number z, Number /*unused*/) {
  const Wide half_sine = std::sin(z.imag() / 2);
  return {(std::expm1(z.real()) * std::cos(z.imag())) - (2 * half_sine * half_sine),
          z.imag() == 0 ? z.imag() : std::exp(z.real()) * std::sin(z.imag())};
}

Number log_plus_one(Number z, Number /*unused*/) {
  const Number plain = std::log(Number(1 + z.real(), z.imag()));
  if (!(std::abs(z) < kOne / 2)) return plain;
  return {std::log1p((z.real() * (2 + z.real())) + (z.imag() * z.imag())) / 2, plain.imag()};
}

Number power(Number base, Number exponent) {
  if (exponent == Number() || base == kOne) return 1;
  if (base == Number() && exponent.real() > 0) return 0;
  return std::exp(exponent * std::log(base));
}

Number sign(Number z, Number /*unused*/) { return z == Number() ? z : z / std::abs(z); }

// Each gives the size that the rounding errors of the usual formula are relative to.
using Scale = Wide(Number x, Number y, Wide result);

Wide plain_scale(Number /*x*/, Number /*y*/, Wide result) { return result; }
Wide logarithm_scale(Number /*x*/, Number /*y*/, Wide result) { return result + 1; }
Wide pole_scale(Number /*x*/, Number /*y*/, Wide result) { return result * (result + 1); }

Wide power_scale(Number x, Number y, Wide result) {
  return result == 0 ? 0 : result * (1 + (std::abs(y) * (1 + std::abs(std::log(x)))));
}

Wide angle_scale(Number x, Number y, Wide result) {
  return result + ((std::norm(x) + std::norm(y)) / std::abs((x * x) + (y * y)));
}

struct Rule {
  Number (*function)(Number, Number);  // one of one operand ignores the second
  Scale* scale = plain_scale;
  std::optional<Number> singularity;  // a logarithmic one of the first operand, here or at the negative of this
  bool is_periodic = false;
};

const Rule& rule_for(const stablehlo::Op& op) {
  static const std::map<std::string_view, Rule> kRules = {
      {"abs", {[](Number z, Number) -> Number { return std::abs(z); }}},
      {"atan2",
       {[](Number y, Number x) { return -kUnit * std::log((x + (kUnit * y)) / std::sqrt((x * x) + (y * y))); },
        angle_scale}},
      {"cbrt",
       {[](Number z, Number) { return std::cbrt(std::abs(z)) * std::exp(kUnit * (std::arg(z) / 3)); },
        [](Number z, Number, Wide result) { return power_scale(z, kOne / 3, result); }}},
      {"cosine", {.function = [](Number z, Number) { return std::cos(z); }, .is_periodic = true}},
      {"divide", {[](Number x, Number y) { return x / y; }}},
      {"exp2",
       {.function = [](Number z, Number) { return std::exp(z * kLn2); },
        .scale = [](Number z, Number, Wide result) { return power_scale(2, z, result); },
        .is_periodic = true}},
      {"exponential", {.function = [](Number z, Number) { return std::exp(z); }, .is_periodic = true}},
      {"exponential_minus_one", {.function = exponential_minus_one, .is_periodic = true}},
      {"log", {[](Number z, Number) { return std::log(z); }, logarithm_scale, Number()}},
      {"log2", {[](Number z, Number) { return std::log(z) / kLn2; }, logarithm_scale, Number()}},
      {"log_plus_one", {log_plus_one, plain_scale, kOne}},
      {"logistic", {[](Number z, Number) { return kOne / (kOne + std::exp(-z)); }, pole_scale, std::nullopt, true}},
      {"power", {power, power_scale, Number()}},
      {"rsqrt", {[](Number z, Number) { return kOne / std::sqrt(z); }, plain_scale, Number()}},
      {"sign", {sign}},
      {"sine", {.function = [](Number z, Number) { return std::sin(z); }, .is_periodic = true}},
      {"sqrt", {[](Number z, Number) { return std::sqrt(z); }}},
      {"tan", {[](Number z, Number) { return std::tan(z); }, pole_scale, std::nullopt, true}},
      {"tanh", {[](Number z, Number) { return std::tanh(z); }, pole_scale, std::nullopt, true}},
      {"chlo.acos", {[](Number z, Number) { return std::acos(z); }, logarithm_scale}},
      {"chlo.acosh", {[](Number z, Number) { return std::acosh(z); }, logarithm_scale}},
      {"chlo.asin", {[](Number z, Number) { return std::asin(z); }}},
      {"chlo.asinh", {[](Number z, Number) { return std::asinh(z); }}},
      {"chlo.atan", {[](Number z, Number) { return std::atan(z); }, plain_scale, kUnit}},
      {"chlo.atanh", {[](Number z, Number) { return std::atanh(z); }, plain_scale, kOne}},
      {"chlo.cosh", {.function = [](Number z, Number) { return std::cosh(z); }, .is_periodic = true}},
      {"chlo.sinh", {.function = [](Number z, Number) { return std::sinh(z); }, .is_periodic = true}},
  };
  const auto found = kRules.find(op.name == "chlo.tan" ? "tan" : std::string_view(op.name));
  if (found == kRules.end()) throw SourceError(op.location, "the reference has no {} for complex numbers", op.name);
  return found->second;
}

bool is_finite(const Box& box) { return box.real.is_finite() && box.imaginary.is_finite(); }
double width_of(const Box& box) { return std::max(box.real.width(), box.imaginary.width()); }

bool holds(const Box& box, Number z) {
  const auto within = [](const Interval& part, Wide x) { return part.low.as_real() <= x && x <= part.high.as_real(); };
  return within(box.real, z.real()) && within(box.imaginary, z.imag());
}

// The centre comes first, and then the corners.
std::vector<Number> samples_of(const Box& box) {
  const auto middle = [](const Interval& part) { return (Wide{part.low.as_real()} + part.high.as_real()) / 2; };
  std::vector<Number> samples = {{middle(box.real), middle(box.imaginary)}};
  if (box.real.is_point() && box.imaginary.is_point()) return samples;
  for (const Scalar real : {box.real.low, box.real.high}) {
    for (const Scalar imaginary : {box.imaginary.low, box.imaginary.high})
      samples.emplace_back(real.as_real(), imaginary.as_real());
  }
  return samples;
}

// Over a small box a function is nearly linear, so the corners show how far it strays. A large spread means a pole, a
// branch cut or a box too large for that.
std::optional<Box> bound(const Rule& rule, ElementType part, std::span<const Box> operands) {
  constexpr Wide kUlps = 16;
  constexpr Wide kLargestSpread = 0.125;
  if (!std::ranges::all_of(operands, is_finite)) return std::nullopt;
  const Box& first = operands.front();
  if (rule.is_periodic && width_of(first) > 1) return std::nullopt;
  if (rule.singularity && width_of(first) > 0 &&
      (holds(first, *rule.singularity) || holds(first, -*rule.singularity))) {
    return std::nullopt;
  }
  const std::vector<Number> xs = samples_of(first);
  const std::vector<Number> ys = operands.size() > 1 ? samples_of(operands[1]) : std::vector<Number>(1);
  const Number center = rule.function(xs[0], ys[0]);
  const Wide size = std::abs(center);
  Wide spread = 0;
  for (const Number x : xs) {
    for (const Number y : ys) {
      const Wide distance = std::abs(rule.function(x, y) - center);
      if (!(distance <= kLargestSpread * size)) return std::nullopt;
      spread = std::max(spread, distance);
    }
  }
  const BinaryFormat format = format_of(part);
  const Wide radius =
      (2 * spread) + (kUlps * format.epsilon() * rule.scale(xs[0], ys[0], size)) + format.smallest_normal();
  if (!(size + radius < format.largest() / 4)) return std::nullopt;
  return Box{around(part, center.real(), radius), around(part, center.imag(), radius)};
}

}  // namespace

ComplexFunction<Scalar> complex_function(const stablehlo::Op& op, ElementType part) {
  return [&rule = rule_for(op), part](std::span<const Complex<Scalar>> operands) {
    const auto number = [](const Complex<Scalar>& z) { return Number(z.real.as_real(), z.imaginary.as_real()); };
    const Number result = rule.function(number(operands.front()), number(operands.back()));
    return Complex<Scalar>{Scalar::real(round_to(part, result.real())), Scalar::real(round_to(part, result.imag()))};
  };
}

ComplexFunction<Interval> complex_bounds(const stablehlo::Op& op, ElementType part) {
  return [&rule = rule_for(op), part](std::span<const Box> operands) {
    return bound(rule, part, operands).value_or(Box{Interval::anything(part), Interval::anything(part)});
  };
}

}  // namespace steppe::reference
