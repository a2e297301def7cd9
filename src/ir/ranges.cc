#include "ir/ranges.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

namespace steppe::ir {
namespace {

using Number = Interval::Number;
using Operands = std::span<const Interval>;
using enum ScalarOp;

Interval between(Number low, Number high) { return {low, high, false}; }
Interval truth(bool may_fail, bool may_hold) { return between(may_fail ? 0 : 1, may_hold ? 1 : 0); }
bool is_finite(const Interval& x) { return std::isfinite(x.low) && std::isfinite(x.high) && !x.may_be_nan; }

// For a function that rises or falls in each operand. Rounding keeps that order, so it is done as at run time.
template <typename Real, typename Function>
Interval at_corners(Operands x, Function function) {
  std::array<Number, 4> values{};
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = static_cast<Number>(function(static_cast<Real>(i < 2 ? x[0].low : x[0].high),
                                             static_cast<Real>(i % 2 == 0 ? x[1].low : x[1].high)));
  }
  return between(std::ranges::min(values), std::ranges::max(values));
}

template <typename Real>
Interval of_arithmetic(ScalarOp op, Operands x) {
  // A finite factor other than zero makes no NaN of an infinity.
  const auto scales = [](const Interval& y) { return is_finite(y) && (y.low > 0 || y.high < 0); };
  if (op == kMultiply && (scales(x[0]) || scales(x[1]))) {
    Interval product = at_corners<Real>(x, std::multiplies());
    product.may_be_nan = x[0].may_be_nan || x[1].may_be_nan;
    return product;
  }
  if (!is_finite(x[0]) || !is_finite(x[1])) return {};
  if (op == kAdd) return at_corners<Real>(x, std::plus());
  if (op == kSubtract) return at_corners<Real>(x, std::minus());
  if (op == kMultiply) return at_corners<Real>(x, std::multiplies());
  return x[1].low > 0 || x[1].high < 0 ? at_corners<Real>(x, std::divides()) : Interval{};
}

// It may round once or twice.
template <typename Real>
Interval of_multiply_add(Operands x) {
  if (!is_finite(x[2])) return {};
  const Interval twice = of_arithmetic<Real>(kAdd, std::array{of_arithmetic<Real>(kMultiply, x), x[2]});
  if (twice.may_be_nan) return {};
  const auto once = [&](Number addend) {
    return at_corners<Real>(x, [&](Real a, Real b) { return std::fma(a, b, static_cast<Real>(addend)); });
  };
  return hull(twice, hull(once(x[2].low), once(x[2].high)));
}

Interval of_comparison(ScalarOp op, const Interval& a, const Interval& b) {
  const bool is_unordered = a.may_be_nan || b.may_be_nan;
  if (op == kLess) return truth(is_unordered || a.high >= b.low, a.low < b.high);
  if (op == kLessEqual) return truth(is_unordered || a.high > b.low, a.low <= b.high);
  const bool may_equal = a.low <= b.high && b.low <= a.high;
  const bool may_differ = is_unordered || a.low != b.high || a.high != b.low;
  return op == kEqual ? truth(may_differ, may_equal) : truth(may_equal, may_differ);
}

template <typename Function>
Interval at_ends(const Interval& x, Function rising) {
  return {rising(x.low), rising(x.high), x.may_be_nan};
}

Interval of_conversion(ElementType type, const Interval& x) {
  if (type == ElementType::kBool) return of_comparison(kNotEqual, x, between(0, 0));
  if (type == ElementType::kFloat32) return at_ends(x, [](Number value) { return static_cast<float>(value); });
  if (type == ElementType::kFloat64) return at_ends(x, [](Number value) { return static_cast<double>(value); });
  if (!is_integer(type)) return {};
  const Interval whole = between(std::trunc(x.low), std::trunc(x.high));
  return x.may_be_nan ? hull(whole, between(0, 0)) : whole;
}

Interval of_integers(ScalarOp op, Operands x) {
  const Interval& a = x.front();
  const Interval& b = x.back();
  const auto quotient = [](__int128_t left, __int128_t right) { return left / right; };
  switch (op) {
    case kAdd:
    case kSubtract:
    case kMultiply: return of_arithmetic<Number>(op, x);
    case kDivide: return b.low > 0 ? at_corners<__int128_t>(x, quotient) : Interval{};
    case kRemainder:
      if (b.low <= 0) return {};
      return between(std::clamp<Number>(a.low, 1 - b.high, 0), std::clamp<Number>(a.high, 0, b.high - 1));
    case kAnd:
      if (a.low >= 0 && b.low >= 0) return between(0, std::min(a.high, b.high));
      return a.low >= 0 || b.low >= 0 ? between(0, a.low >= 0 ? a.high : b.high) : Interval{};
    default: return {};
  }
}

Interval of_bools(ScalarOp op, Operands x) {
  const Interval& a = x.front();
  const Interval& b = x.back();
  if (op == kNot) return between(1 - a.high, 1 - a.low);
  if (op == kAnd) return between(std::min(a.low, b.low), std::min(a.high, b.high));
  return op == kOr ? between(std::max(a.low, b.low), std::max(a.high, b.high)) : Interval{};
}

// May leave an integer type's range.
Interval unwrapped(ScalarOp op, ElementType type, Operands x) {
  const Interval& a = x.front();
  const Interval& b = x.back();
  const bool may_be_nan = a.may_be_nan || b.may_be_nan;
  if (is_comparison(op)) return of_comparison(op, a, b);
  switch (op) {
    case kSelect: return a.low == a.high ? x[a.low != 0 ? 1 : 2] : hull(x[1], x[2]);
    case kConvert: return of_conversion(type, a);
    case kMinimum: return {std::min(a.low, b.low), std::min(a.high, b.high), may_be_nan};
    case kMaximum: return {std::max(a.low, b.low), std::max(a.high, b.high), may_be_nan};
    case kNegate: return {-a.high, -a.low, may_be_nan};
    case kAbs: return {std::max({a.low, -a.high, Number{0}}), std::max(-a.low, a.high), may_be_nan};
    case kFloor: return at_ends(a, [](Number value) { return std::floor(value); });
    case kCeil: return at_ends(a, [](Number value) { return std::ceil(value); });
    case kRoundAway:
    case kRoundEven: return {std::floor(a.low), std::ceil(a.high), may_be_nan};
    default: break;
  }
  if (type == ElementType::kBool) return of_bools(op, x);
  if (is_integer(type)) return of_integers(op, x);
  if (op == kMultiplyAdd) return type == ElementType::kFloat32 ? of_multiply_add<float>(x) : of_multiply_add<double>(x);
  if (op < kAdd || op > kDivide) return {};
  return type == ElementType::kFloat32 ? of_arithmetic<float>(op, x) : of_arithmetic<double>(op, x);
}

Interval within(ElementType type, const Interval& values) {
  return is_float(type) || fits(values, type) ? values : whole_range(type);
}

}  // namespace

Interval whole_range(ElementType type) {
  if (is_float(type)) return {};
  const Number count = type == ElementType::kBool ? 2 : std::ldexp(Number{1}, bit_width(type));
  return is_signed_integer(type) ? between(-count / 2, (count / 2) - 1) : between(0, count - 1);
}

bool fits(const Interval& values, ElementType integer_type) {
  const Interval whole = whole_range(integer_type);
  return values.low >= whole.low && values.high <= whole.high;
}

Interval exactly(ElementType type, uint64_t bits) {
  if (is_narrow_float(type)) return {};
  auto value = static_cast<Number>(bits);
  if (type == ElementType::kFloat32) value = std::bit_cast<float>(static_cast<std::uint32_t>(bits));
  if (type == ElementType::kFloat64) value = std::bit_cast<double>(bits);
  if (is_signed_integer(type)) {
    const auto unused = static_cast<unsigned>(64 - bit_width(type));
    const int64_t extended = static_cast<int64_t>(bits << unused) / (int64_t{1} << unused);
    value = static_cast<Number>(extended);
  }
  return std::isnan(value) ? Interval{} : between(value, value);
}

Interval hull(const Interval& first, const Interval& second) {
  return {std::min(first.low, second.low), std::max(first.high, second.high), first.may_be_nan || second.may_be_nan};
}

Interval range_of(ScalarOp op, ElementType type, Operands operands) {
  return within(type, unwrapped(op, type, operands));
}

Interval Ranges::operator[](ScalarId id) {
  known_.resize(compute_.body.size());
  if (!known_[id]) known_[id] = within(compute_.body[id].type, infer(compute_.body[id]));
  return *known_[id];
}

Interval Ranges::infer(const Scalar& scalar) {
  switch (scalar.kind) {
    case Scalar::Kind::kConstant: return exactly(scalar.type, scalar.bits);
    case Scalar::Kind::kIndex: return between(scalar.indices[0].range().low, scalar.indices[0].range().high);
    case Scalar::Kind::kHolds: return {};
    case Scalar::Kind::kReduced: return of_reduction(scalar);
    case Scalar::Kind::kLoad: {
      const Interval values = scalar.source < 0 ? Interval{} : graph_.tensors[scalar.source].values;
      return scalar.guard.always() ? values : hull(values, between(0, 0));
    }
    case Scalar::Kind::kArithmetic: break;
  }
  std::array<Interval, 3> operands;
  for (size_t i = 0; i < scalar.operands.size(); ++i) operands[i] = (*this)[scalar.operands[i]];
  if (scalar.is(kConvert) && is_integer(scalar.type) && is_float(compute_.body[scalar.operands[0]].type)) {
    // A float saturates, where an integer would wrap.
    const Interval whole = whole_range(scalar.type);
    operands[0] = at_ends(operands[0], [&](Number value) { return std::clamp(value, whole.low, whole.high); });
  }
  return range_of(scalar.op, scalar.type, std::span(operands).first(scalar.operands.size()));
}

// A reduction that only picks gives one of its terms, or its start.
Interval Ranges::of_reduction(const Scalar& scalar) {
  if (scalar.source >= std::ssize(compute_.reductions)) return {};
  const auto& [combiner, term, initial] = compute_.reductions[scalar.source];
  const bool picks = combiner == kMinimum || combiner == kMaximum ||
                     (scalar.type == ElementType::kBool && (combiner == kAnd || combiner == kOr));
  return picks ? hull((*this)[term], (*this)[initial]) : Interval{};
}

}  // namespace steppe::ir
