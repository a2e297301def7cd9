// Nearly every op is monotonic in each operand between -1, -0, +0 and 1. So its extremes lie at the ends of the
// operands' intervals or at those four values, and trying them all gives the bound. The other ops say how they differ.
#include "reference/elementwise_bounds.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <numbers>
#include <numeric>
#include <string_view>

namespace steppe::reference {
namespace {

using Operands = std::span<const Interval>;

enum class Kind : std::uint8_t {
  kMonotonic,
  kProduct,  // may stay unrounded, inside a fused multiply-add
  kCompare,
  kSelect,
  kConvert,
  kNextAfter,
  kRemainder,
  kPower,
  kTangent,
  kWave,   // between -1 and 1, with turning points more than 1 apart
  kGamma,  // poles where the last operand is 0, -1, -2 and so on, and at most one turning point between two
  kZeta,
};

struct Rule {
  Kind kind = Kind::kMonotonic;
  double ulps = 0;   // of the working type
  double floor = 0;  // a result below this in size may be as far off as one of this size
};

// Vector math libraries promise 1 to 3.5 units in the last place. Special functions are sums of several such values,
// which cancel near the roots of the gamma family.
constexpr double kMathUlps = 4;
constexpr double kSpecialUlps = 32;

Rule rule_for(std::string_view name) {
  constexpr Rule kMath = {.ulps = kMathUlps};
  static const std::map<std::string_view, Rule> kRules = {
      {"multiply", {Kind::kProduct}},
      {"chlo.square", {Kind::kProduct}},
      {"compare", {Kind::kCompare}},
      {"select", {Kind::kSelect}},
      {"convert", {Kind::kConvert}},
      {"chlo.next_after", {Kind::kNextAfter}},
      {"remainder", {Kind::kRemainder}},
      {"power", {Kind::kPower, kMathUlps}},
      {"tan", {Kind::kTangent, kMathUlps}},
      {"chlo.tan", {Kind::kTangent, kMathUlps}},
      {"sine", {Kind::kWave, kMathUlps}},
      {"cosine", {Kind::kWave, kMathUlps}},
      {"chlo.bessel_i1e", {Kind::kWave, kSpecialUlps}},
      {"chlo.erf_inv", {Kind::kMonotonic, kSpecialUlps}},
      {"chlo.lgamma", {Kind::kGamma, kSpecialUlps, 1}},
      {"chlo.digamma", {Kind::kGamma, kSpecialUlps, 1}},
      {"chlo.polygamma", {Kind::kGamma, kSpecialUlps, 1}},
      {"chlo.zeta", {Kind::kZeta, kSpecialUlps, 1}},
      {"atan2", kMath},
      {"cbrt", kMath},
      {"exp2", kMath},
      {"exponential", kMath},
      {"exponential_minus_one", kMath},
      {"log", kMath},
      {"log2", kMath},
      {"log_plus_one", kMath},
      {"logistic", kMath},
      {"rsqrt", kMath},
      {"tanh", kMath},
      {"chlo.acos", kMath},
      {"chlo.acosh", kMath},
      {"chlo.asin", kMath},
      {"chlo.asinh", kMath},
      {"chlo.atan", kMath},
      {"chlo.atanh", kMath},
      {"chlo.cosh", kMath},
      {"chlo.erf", kMath},
      {"chlo.erfc", kMath},
      {"chlo.sinh", kMath},
  };
  const auto found = kRules.find(name);
  return found == kRules.end() ? Rule{} : found->second;
}

constexpr size_t kMostOperands = 3;

// The values to try for one operand.
class Samples {
 public:
  void add(Scalar value) { values_.at(count_++) = value; }
  std::span<const Scalar> values() const { return {values_.data(), count_}; }

 private:
  std::array<Scalar, 10> values_;
  size_t count_ = 0;
};

bool spans_pole_of_gamma(const Interval& x) {
  return !x.is_point() && std::ceil(x.low.as_real()) <= std::min(x.high.as_real(), 0.0);
}

bool spans_pole_of_tangent(const Interval& x) {
  return x.width() >= std::numbers::pi || std::cos(x.low.as_real()) * std::cos(x.high.as_real()) < 0;
}

bool spans_step_of_remainder(const Interval& x, const Interval& y) {
  constexpr double kLargestExactQuotient = 0x1p50;
  if (y.low.as_real() <= 0 && y.high.as_real() >= 0) return true;
  const auto quotient = [](Scalar a, Scalar b) {
    return std::rint((a.as_real() - std::fmod(a.as_real(), b.as_real())) / b.as_real());
  };
  const double first = quotient(x.low, y.low);
  return std::fabs(first) > kLargestExactQuotient || quotient(x.low, y.high) != first ||
         quotient(x.high, y.low) != first || quotient(x.high, y.high) != first;
}

class Bounds {
 public:
  Bounds(const stablehlo::Op& op, Signature types)
      : function_(unrounded_function(op, types)),
        rule_(rule_for(op.name)),
        types_(types),
        is_add_(op.name == "add"),
        keeps_order_(op.name == "minimum" || op.name == "maximum" || op.name == "clamp" || op.name == "compare"),
        total_order_(op.name == "compare" && is_float(types.operand) && op.text("compare_type") == "TOTALORDER") {}

  Interval operator()(Operands x) const {
    if (rule_.kind == Kind::kSelect) {
      if (!x[0].is_point()) return hull(types_.result, x[1], x[2]);
      return x[0].low.as_unsigned() != 0 ? x[1] : x[2];
    }
    if (rule_.kind == Kind::kConvert && is_tiny_float(types_.result)) return rounded(types_.result, as_reals(x[0]));
    if (rule_.kind == Kind::kNextAfter) {
      const Interval next = try_samples(std::array{rounded(types_.operand, x[0]), rounded(types_.operand, x[1])});
      return maybe_rounded(types_.result, next);
    }
    if (!is_float(types_.operand)) return samples_suffice(x) ? try_samples(x) : Interval::anything(types_.result);
    return maybe_rounded(types_.result, with_own_error(float_range(x)));
  }

 private:
  Interval as_reals(const Interval& x) const {
    if (is_float(types_.operand)) return x.is_nan() ? Interval::some_nan() : x;
    const auto real = [&](Scalar end) { return round_to(types_.result, numeric_value(types_.operand, end)); };
    if (x.is_point() && !std::isnan(real(x.low))) return Interval::between(real(x.low), real(x.low));
    return Interval::between(static_cast<double>(numeric_value(types_.operand, x.low)),
                             static_cast<double>(numeric_value(types_.operand, x.high)));
  }

  // For integer operands, where most ops wrap or scramble bits.
  bool samples_suffice(Operands x) const {
    const auto has_only_ends = [](const Interval& a) { return a.high.as_unsigned() - a.low.as_unsigned() <= 1; };
    if (keeps_order_ || std::ranges::all_of(x, has_only_ends)) return true;
    if (rule_.kind != Kind::kConvert && !is_add_) return false;
    if (!is_integer(types_.result)) return true;
    long double low = 0;
    long double high = 0;
    for (const Interval& a : x) {
      low += numeric_value(types_.operand, a.low);
      high += numeric_value(types_.operand, a.high);
    }
    return low >= numeric_value(types_.result, lowest_integer(types_.result)) &&
           high <= numeric_value(types_.result, highest_integer(types_.result));
  }

  Interval float_range(Operands x) const {
    const Interval sampled = try_samples(x);
    if (std::ranges::all_of(x, &Interval::is_point)) return sampled;
    const Interval unknown = Interval::anything(types_.result);
    if (total_order_ && std::ranges::any_of(x, &Interval::may_be_nan)) return unknown;
    if (std::ranges::any_of(x, &Interval::is_nan)) return sampled;
    switch (rule_.kind) {
      case Kind::kRemainder: return spans_step_of_remainder(x[0], x[1]) ? any_remainder(x[1], sampled) : sampled;
      // A negative base has a power only at whole exponents.
      case Kind::kPower: return std::signbit(x[0].low.as_real()) && !x[1].is_point() ? unknown : sampled;
      case Kind::kTangent: return spans_pole_of_tangent(x[0]) ? unknown : sampled;
      case Kind::kWave:
        return x[0].width() < 1 ? around_turn(sampled) : hull(types_.result, sampled, Interval::between(-1, 1));
      case Kind::kGamma:
        return spans_pole_of_gamma(x.back()) || (x.size() == 2 && !x[0].is_point()) ? unknown : around_turn(sampled);
      case Kind::kZeta: return x[0].low.as_real() > 1 && x[1].low.as_real() > 0 ? around_turn(sampled) : unknown;
      default: return sampled;
    }
  }

  Interval any_remainder(const Interval& divisor, const Interval& sampled) const {
    const double reach = std::max(std::fabs(divisor.low.as_real()), std::fabs(divisor.high.as_real()));
    return sampled.is_nan() && divisor.is_point() ? sampled
                                                  : hull(types_.result, sampled, Interval::between(-reach, reach));
  }

  // A convex function falls below its values at the ends and the middle by no more than they differ.
  Interval around_turn(const Interval& sampled) const {
    if (sampled.is_nan()) return sampled;
    if (!std::isfinite(sampled.width())) return Interval::anything(types_.result);
    return hull(types_.result, sampled,
                Interval::between(sampled.low.as_real() - sampled.width(), sampled.high.as_real() + sampled.width()));
  }

  Interval with_own_error(const Interval& exact) const {
    if (rule_.ulps == 0 || exact.is_nan()) return exact;
    const BinaryFormat format = format_of(working_type(types_.result));
    // A math function may also give zero for a subnormal result.
    const auto error = [&](double y) {
      if (std::isinf(y)) return 0.0;
      return (rule_.ulps * format.epsilon() * std::max(std::fabs(y), rule_.floor)) + format.smallest_normal();
    };
    const double low = exact.low.as_real();
    const double high = exact.high.as_real();
    return {Scalar::real(low - error(low)), Scalar::real(high + error(high)), exact.may_be_nan};
  }

  Samples samples_of(const Interval& x, const Interval& other) const {
    const ElementType type = types_.operand;
    Samples samples;
    samples.add(x.low);
    if (x.is_point() || x.is_nan()) return samples;
    samples.add(x.high);
    const auto add_if_inside = [&](Scalar value) {
      if (precedes(type, x.low, value) && precedes(type, value, x.high)) samples.add(value);
    };
    if (rule_.kind == Kind::kCompare) {
      add_if_inside(other.low);
      add_if_inside(other.high);
    }
    if (!is_float(type)) {
      add_if_inside(Scalar());
      return samples;
    }
    if (x.may_be_nan) samples.add(Interval::some_nan().high);
    for (double value : {-1.0, -0.0, 0.0, 1.0}) add_if_inside(Scalar::real(value));
    const bool turns = rule_.kind == Kind::kWave || rule_.kind == Kind::kGamma || rule_.kind == Kind::kZeta;
    if (turns) add_if_inside(Scalar::real(std::midpoint(x.low.as_real(), x.high.as_real())));
    return samples;
  }

  Interval value_at(std::span<const Scalar> x) const {
    const Scalar y = function_(x);
    if (!is_float(types_.result)) return {y, y};
    const double value = y.as_real();
    if (std::isnan(value)) return Interval::some_nan();
    if (rule_.kind != Kind::kProduct) return {y, y};
    // Double cannot hold the exact product, but the neighbour on its side bounds it.
    const double rest = std::fma(x.front().as_real(), x.back().as_real(), -value);
    if (rest > 0) return Interval::between(value, std::nextafter(value, kInfinity));
    if (rest < 0) return Interval::between(std::nextafter(value, -kInfinity), value);
    // A product that underflows keeps its sign when a zero is added to it.
    const bool underflows = value == 0 && x.front().as_real() != 0 && x.back().as_real() != 0;
    if (!underflows) return {y, y};
    const Scalar least = Scalar::real(std::copysign(std::numeric_limits<double>::denorm_min(), value));
    return hull(types_.result, {y, y}, {least, least});
  }

  Interval try_samples(Operands x) const {
    std::array<Samples, kMostOperands> samples;
    for (size_t k = 0; k < kMostOperands; ++k) {
      if (k < x.size()) {
        samples[k] = samples_of(x[k], x[x.size() - 1 - k]);
      } else {
        samples[k].add(Scalar());
      }
    }
    Interval result;
    bool first = true;
    for (Scalar a : samples[0].values()) {
      for (Scalar b : samples[1].values()) {
        for (Scalar c : samples[2].values()) {
          const std::array operands = {a, b, c};
          const Interval value = value_at(std::span(operands).first(x.size()));
          result = first ? value : hull(types_.result, result, value);
          first = false;
        }
      }
    }
    return result;
  }

  ScalarFunction function_;
  Rule rule_;
  Signature types_;
  bool is_add_;
  bool keeps_order_;
  bool total_order_;
};

}  // namespace

IntervalFunction interval_function(const stablehlo::Op& op, Signature types) { return Bounds(op, types); }

}  // namespace steppe::reference
