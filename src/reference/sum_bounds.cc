#include "reference/sum_bounds.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <vector>

#include "reference/elementwise_bounds.h"
#include "reference/indexing.h"

namespace steppe::reference {
namespace {

constexpr ElementType kDouble = ElementType::kFloat64;

// Besides one for each addition: a product, converted operands, a factor taken out of the sum.
constexpr double kExtraRoundings = 4;

Interval add(const Interval& a, const Interval& b) {
  static const IntervalFunction kAdd = interval_function({.name = "add"}, {kDouble, kDouble});
  return kAdd(std::array{a, b});
}

Interval multiply(const Interval& a, const Interval& b) {
  static const IntervalFunction kMultiply = interval_function({.name = "multiply"}, {kDouble, kDouble});
  return kMultiply(std::array{a, b});
}

// The most that one rounding changes a value by, relatively. The bounds are computed in double, which rounds too.
double unit_roundoff(BinaryFormat format) { return (format.epsilon() + std::numeric_limits<double>::epsilon()) / 2; }

// How often a typical term occurs: the sum of the squared counts of the distinct values, over the number of terms.
// A count sketch estimates that to within about a tenth.
double repetition(std::span<const double> terms) {
  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15ULL;
  std::array<int64_t, 256> counts{};
  for (double term : terms) {
    if (term == 0) continue;
    uint64_t hash = std::bit_cast<uint64_t>(term);
    hash = (hash ^ (hash >> 32U)) * kGoldenRatio;
    hash = (hash ^ (hash >> 32U)) * kGoldenRatio;
    counts[hash >> 56U] += static_cast<int64_t>((hash >> 54U) & 2U) - 1;
  }
  double squares = 0;
  for (int64_t count : counts) squares += static_cast<double>(count) * static_cast<double>(count);
  return std::max(1.0, squares / static_cast<double>(terms.size()));
}

// For sums so long that the worst case would hide a lost term. Each addition errs by up to `roundoff` times its
// partial sum. Those errors add up like a random walk, except that equal terms make equal errors, and that terms too
// small to change the partial sum are all lost.
double likely_rounding_error(std::span<const double> terms, double roundoff) {
  // A rounding error's standard deviation is under 0.6 of its limit, so this is five deviations even if every partial
  // sum were as large as the largest.
  constexpr double kSafety = 3;
  // Another order strays from this one's partial sums like a random walk over the terms.
  constexpr double kStray = 2;
  double partial = 0;
  double peak = 0;
  double squares = 0;
  for (double term : terms) {
    partial += term;
    peak = std::max(peak, std::fabs(partial));
    squares += term * term;
  }
  const double repeats = repetition(terms);
  const double each = roundoff * (peak + (kStray * std::sqrt(repeats * squares)));
  double absorbed = 0;
  for (double term : terms) absorbed += std::fabs(term) <= each ? std::fabs(term) : 0;
  return (kSafety * each * std::sqrt(repeats * static_cast<double>(terms.size()))) + absorbed;
}

// An interval as its middle and the distance to its ends.
struct Ball {
  double center;
  double radius;

  explicit Ball(const Interval& x)
      : center(std::midpoint(x.low.as_real(), x.high.as_real())), radius((x.high.as_real() - x.low.as_real()) / 2) {}

  bool is_whole() const { return radius == 0 && center == std::trunc(center); }
};

// The terms' own errors add up in full, since they may all have one cause.
class FloatSum {
 public:
  explicit FloatSum(ElementType type)
      : type_(type),
        roundoff_(unit_roundoff(format_of(working_type(type)))),
        smallest_normal_(format_of(working_type(type)).smallest_normal()),
        largest_(format_of(working_type(type)).largest()),
        largest_exact_(1 / format_of(working_type(type)).epsilon()) {}

  // `factors(i)` gives the two intervals whose product is term i.
  template <typename Factors>
  Interval bound(size_t count, const Factors& factors) {
    centers_.resize(count);
    double center = 0;
    double radius = 0;
    double magnitude = 0;
    bool is_whole = true;
    Interval unbounded = Interval::between(-0.0, 0.0);
    for (size_t i = 0; i < count; ++i) {
      const auto& [x, y] = factors(i);
      const Ball a(x);
      const Ball b(y);
      const double term = a.center * b.center;
      const double spread = (std::fabs(a.center) * b.radius) + (a.radius * (std::fabs(b.center) + b.radius));
      const double size = std::fabs(term) + spread;
      if (size < kInfinity && !x.may_be_nan && !y.may_be_nan) {
        centers_[i] = term;
        center += term;
        radius += spread;
        magnitude += size;
        is_whole = is_whole && a.is_whole() && b.is_whole();
      } else {
        // A product that overflows may still be cancelled inside a fused multiply-add.
        if (x.is_finite() && y.is_finite()) return Interval::anything(type_);
        is_whole = false;
        const Interval product = multiply(x, y);
        centers_[i] = 0;
        magnitude += largest_finite_end(product);
        unbounded = add(unbounded, product);
        if (unbounded.is_nan()) return unbounded;
      }
    }
    if (!is_whole || magnitude > largest_exact_) radius += rounding_error(magnitude, radius);
    // Whether a partial sum overflows depends on the order.
    if (magnitude + radius >= largest_) return Interval::anything(type_);
    // The order also decides a zero's sign.
    const Interval finite =
        radius == 0 && center == 0 ? Interval::between(-0.0, 0.0) : Interval::between(center - radius, center + radius);
    const bool all_finite = unbounded.is_finite() && unbounded.low.as_real() == 0 && unbounded.high.as_real() == 0;
    return maybe_rounded(type_, all_finite ? finite : add(finite, unbounded));
  }

 private:
  static double largest_finite_end(const Interval& x) {
    const auto size = [](Scalar end) { return std::isfinite(end.as_real()) ? std::fabs(end.as_real()) : 0; };
    return std::max(size(x.low), size(x.high));
  }

  double rounding_error(double magnitude, double radius) const {
    // Up to this share of an average term, the worst case is tight enough.
    constexpr double kSmallShare = 1.0 / 16;
    if (magnitude == 0) return 0;
    const double roundings = static_cast<double>(centers_.size()) + kExtraRoundings;
    const double underflow = roundings * smallest_normal_;
    const double worst = roundings * roundoff_ * magnitude;
    if (roundings * roundings * roundoff_ <= kSmallShare) return worst + underflow;
    const double likely = likely_rounding_error(centers_, roundoff_) +
                          (roundoff_ * ((kExtraRoundings * magnitude) + (roundings * radius)));
    return std::min(worst, likely) + underflow;
  }

  ElementType type_;
  double roundoff_;
  double smallest_normal_;
  double largest_;
  double largest_exact_;  // whole numbers up to this add up exactly, in any order
  std::vector<double> centers_;
};

using Factors = std::pair<const Interval&, const Interval&>;

template <typename FactorsOf>
Interval bound_integer_sum(ElementType type, size_t count, const FactorsOf& factors) {
  uint64_t low = 0;
  uint64_t high = 0;
  bool known = true;
  for (size_t i = 0; i < count; ++i) {
    const auto& [x, y] = factors(i);
    low += x.low.as_unsigned() * y.low.as_unsigned();
    high += x.high.as_unsigned() * y.high.as_unsigned();
    known = known && x.low == x.high && y.low == y.high;
  }
  if (type == ElementType::kBool) return {Scalar::boolean(low != 0), Scalar::boolean(high != 0)};
  return known ? Interval::point(type, Scalar::integer(type, low)) : Interval::anything(type);
}

}  // namespace

Interval bound_sum(ElementType type, std::span<const Interval> terms) {
  const Interval one = Interval::between(1, 1);
  return FloatSum(type).bound(terms.size(), [&](size_t i) { return Factors(terms[i], one); });
}

Interval bound_product(ElementType type, std::span<const Interval> factors) {
  if (std::ranges::any_of(factors, &Interval::is_nan)) return Interval::some_nan();
  const BinaryFormat format = format_of(working_type(type));
  const double error = 2 * unit_roundoff(format);
  Interval product = Interval::between(1, 1);
  double growth = 1;  // the largest partial product in any order
  for (const Interval& factor : factors) {
    product = multiply(multiply(product, factor), Interval::between(1 - error, 1 + error));
    growth *= std::max({1.0, std::fabs(factor.low.as_real()), std::fabs(factor.high.as_real())}) * (1 + error);
  }
  if (growth >= format.largest()) return Interval::anything(type);
  // What one step loses to underflow, the later ones can magnify.
  const double lost = growth * format.smallest_normal() * format.epsilon() * static_cast<double>(factors.size());
  return maybe_rounded(type, add(product, Interval::between(-lost, lost)));
}

void bound_contraction(const stablehlo::Op& op, const Tensor<Interval>& lhs, const Tensor<Interval>& rhs,
                       Tensor<Interval>& result) {
  const ElementType type = result.type.element;
  const bool finite_weights = !is_float(type) || std::ranges::all_of(rhs.elements, &Interval::is_finite);
  FloatSum float_sum(is_float(type) ? type : kDouble);
  for_each_sum(op, lhs.type.shape, rhs.type.shape, result.type.shape, [&](const SumOfProducts& sum) {
    const auto factors = [&](size_t i) {
      return Factors(lhs.elements[sum.base.first + sum.terms[i].first],
                     rhs.elements[sum.base.second + sum.terms[i].second]);
    };
    Interval& element = result.elements[sum.position];
    element = is_float(type) ? float_sum.bound(sum.terms.size(), factors)
                             : bound_integer_sum(type, sum.terms.size(), factors);
    // Whether an inserted zero times a non-finite weight gives NaN is unspecified.
    if (sum.skips_inserted_zeros && !finite_weights) element.may_be_nan = true;
  });
}

}  // namespace steppe::reference
