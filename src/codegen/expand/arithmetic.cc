#include "codegen/expand/arithmetic.h"

#include <fmt/core.h>

#include <array>
#include <cmath>
#include <deque>
#include <functional>
#include <limits>
#include <numbers>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "codegen/expand/elementary.h"
#include "codegen/expand/fast_paths.h"

namespace steppe::codegen {
namespace {

using enum ScalarOp;

[[noreturn]] void reject(ScalarOp op, Term x) {
  STEPPE_BUG(fmt::format("{} is not defined for {}", name_of(op), name_of(x.element())));
}

Term on_bools(ScalarOp op, std::span<const Argument> arguments) {
  const Term a = arguments[0].term;
  const Term b = arguments.back().term;
  switch (op) {
    case kNot: return ~a;
    case kAdd:
    case kMaximum:
    case kOr: return a | b;
    case kMultiply:
    case kMinimum:
    case kAnd: return a & b;
    case kNotEqual:
    case kXor: return a ^ b;
    case kEqual: return ~(a ^ b);
    case kLess: return ~a & b;
    case kLessEqual: return ~a | b;
    case kMultiplyAdd: return (a & arguments[1].term) | b;
    default: reject(op, a);
  }
}

// No lane's result may depend on its neighbours.
Term mended(const FastPath& fast, const std::function<Term()>& in_general) {
  kernel::Builder& builder = fast.value.builder();
  const kernel::Value result = builder.variable(fast.value.value());
  const auto mend = [&] { builder.write(result, select(fast.is_right, fast.value, in_general()).value()); };
  builder.branch(reduce_lanes(kAnd, fast.is_right).value(), [] {}, mend, /*mostly_true=*/true);
  return fast.value.with(builder.read(result));
}

// Vectors divide only as floats, which is exact after truncation if both fit in the fraction.
Term quotient_of(Term a, Term b, std::optional<uint64_t> constant, Instructions available) {
  const auto as_floats = [&] {
    const ElementType wide = a.width() >= 32 ? ElementType::kFloat64 : ElementType::kFloat32;
    return (a.to(wide) / b.to(wide)).to(a.element());
  };
  if (a.type().lanes == 1) return a / b;
  if (a.width() <= 32) return constant ? a / b : as_floats();
  if (constant && (std::has_single_bit(*constant) || !available.scaling)) return a / b;
  const auto size = [](Term x) { return (is_signed_integer(x.element()) ? abs(x) : x).bits(); };
  return mended({as_floats(), (size(a) | size(b)) < uint64_t{1} << 52U}, [&] { return a / b; });
}

Term divide_integers(ScalarOp op, Term a, const Argument& divisor, Instructions available) {
  const Term b = divisor.term;
  const Term by_zero = equal(b, 0);
  const Term traps = is_signed_integer(a.element()) ? by_zero | (equal(a, a.sign_bit()) & equal(b, -1)) : by_zero;
  const Term safe = select(traps, 1, b);
  const Term quotient = quotient_of(a, safe, divisor.constant, available);
  return op == kDivide ? select(by_zero, -1, quotient) : select(by_zero, a, a - quotient * safe);
}

// Squares and multiplies, for as many bits as the largest exponent has.
Term integer_power(Term base, Term exponent) {
  kernel::Builder& builder = base.builder();
  const bool is_signed = is_signed_integer(base.element());
  const Term steps = (is_signed ? select(exponent < 0, exponent & 1, exponent) : exponent).bits();
  const Term unused_bits = reduce_lanes(kOr, steps).apply(kCountLeadingZeros).to(ElementType::kInt64);
  const kernel::Value product = builder.variable(base.like(1).value());
  const kernel::Value square = builder.variable(base.value());
  const kernel::Value bits_left = builder.variable(steps.value());
  builder.loop(unused_bits.value(), builder.index(base.width()), 1, [&](kernel::Value) {
    const Term so_far = base.with(builder.read(product));
    const Term factor = base.with(builder.read(square));
    const Term bits = base.with(builder.read(bits_left));
    builder.write(product, select(equal(bits & 1, 0), so_far, so_far * factor).value());
    builder.write(square, (factor * factor).value());
    builder.write(bits_left, (bits >> 1).value());
  });
  const Term result = base.with(builder.read(product));
  return is_signed ? select((exponent < 0) & unequal(abs(base), 1), 0, result) : result;
}

Term on_integers(ScalarOp op, std::span<const Argument> arguments, Instructions available) {
  const Term a = arguments[0].term;
  const Term b = arguments.back().term;
  const bool is_signed = is_signed_integer(a.element());
  switch (op) {
    case kAbs: return is_signed ? abs(a) : a;
    case kSign: return (is_signed ? a.apply(kMaximum, a.like(-1)) : a).apply(kMinimum, a.like(1));
    case kNegate:
    case kNot:
    case kPopcount:
    case kCountLeadingZeros: return a.apply(op);
    case kPower: return integer_power(a, b);
    case kDivide:
    case kRemainder: return divide_integers(op, a, arguments[1], available);
    case kShiftLeft:
    case kShiftRightLogical: return select(b.bits() >= a.width(), 0, a.apply(op, b));
    case kShiftRightArithmetic: return a.apply(op, at_most(b.bits(), a.width() - 1).as(a.element()));
    case kMultiplyAdd: return a * arguments[1].term + b;
    default:
      if (op < kAdd || op == kNextAfter) reject(op, a);
      return a.apply(op, b);
  }
}

Term round_even(Term x, Instructions available) {
  if (available.rounding) return x.apply(kRoundEven);
  const double all_integers = x.is_double() ? 0x1p52 : 0x1p23;
  return select(abs(x) < all_integers, with_sign_of(abs(x) + all_integers - all_integers, x), x);
}

Term floor(Term x, Instructions available) {
  if (available.rounding) return x.apply(kFloor);
  const Term nearest = round_even(x, available);
  return select(nearest > x, nearest - 1, nearest);
}

Term round_away(Term x, Instructions available) {
  const Term whole = floor(abs(x), available);
  return with_sign_of(select(abs(x) - whole >= 0.5, whole + 1, whole), x);
}

Term extreme(ScalarOp op, Argument first, Argument second) {
  if (first.constant) std::swap(first, second);
  const Term a = first.term;
  const Term b = second.term;
  if (second.constant) {
    const double limit = a.is_double() ? std::bit_cast<double>(*second.constant)
                                       : std::bit_cast<float>(static_cast<std::uint32_t>(*second.constant));
    if (std::isnan(limit)) return b;
    const bool wins_ties = limit == 0 && std::signbit(limit) == (op == kMinimum);
    if (op == kMinimum) return wins_ties ? select(a >= b, b, a) : at_most(a, b);
    return wins_ties ? select(a <= b, b, a) : at_least(a, b);
  }
  // The two orders differ only for a NaN or two zeros, where the union of their bits is a NaN or the lesser zero.
  if (op == kMinimum) return (at_most(a, b).bits() | at_most(b, a).bits()).as(a.element());
  const Term one = at_least(a, b).bits();
  const Term other = at_least(b, a).bits();
  // Subtracting the difference turns that zero into the greater one.
  return (one | other).as(a.element()) - (one ^ other).as(a.element());
}

// NaNs and the sign of a zero are followed apart, at half an instruction for each value.
Term extreme_of_many(ScalarOp op, std::span<const Argument> arguments) {
  std::deque<Term> values;
  Term signs = arguments[0].term.bits();
  for (const Argument& argument : arguments) values.push_back(argument.term);
  for (const auto& [x, constant] : arguments.subspan(1)) signs = op == kMinimum ? signs | x.bits() : signs & x.bits();
  Term has_nan = is_nan(values.back());
  // One comparison tests two values.
  for (size_t i = 0; i + 1 < values.size(); i += 2) has_nan = has_nan | (is_nan(values[i]) | is_nan(values[i + 1]));
  for (; values.size() > 1; values.erase(values.begin(), values.begin() + 2))
    values.push_back(op == kMinimum ? at_most(values[0], values[1]) : at_least(values[0], values[1]));
  const Term bits = values[0].bits();
  const Term signed_bits = op == kMinimum ? bits | (signs & bits.sign_bit()) : bits & (signs | ~bits.sign_bit());
  return select(has_nan, std::numeric_limits<double>::quiet_NaN(), signed_bits.as(values[0].element()));
}

Term next_after(Term from, Term towards) {
  const Term bits = from.bits();
  const Term grows = (from < towards) ^ (from < 0);
  const Term neighbour = select(grows, bits + 1, bits - 1).as(from.element());
  const Term moved = select(equal(from, 0), with_sign_of(from.with_bits(1), towards), neighbour);
  return select(is_nan(from) | is_nan(towards), from + towards, select(equal(from, towards), towards, moved));
}

// The library squares its argument. Far out, both functions are log(2 |x|).
Term inverse_hyperbolic(ScalarOp op, Term x) {
  const Term far = log(abs(x)) + std::numbers::ln2;
  if (op == kAcosh) return select(x > 0x1p40, far, x.apply(op));
  return select(abs(x) > 0x1p40, with_sign_of(far, x), x.apply(op));
}

// Far out, Stirling's first term is all that rounding leaves.
Term lgamma(Term x) { return select(x > 0x1p80, x * (log(x) - 1), x.apply(kLgamma)); }

// The library's float64 power overflows a millionth too early, so an infinity is checked by squaring its root.
Term power(Term base, Term exponent) {
  const Term first = base.apply(kPower, exponent);
  if (!base.is_double()) return first;
  kernel::Builder& builder = base.builder();
  const Term is_doubtful = equal(abs(first), std::numeric_limits<double>::infinity()) & (abs(exponent) > 0.5);
  const kernel::Value result = builder.variable(first.value());
  builder.branch(reduce_lanes(kOr, is_doubtful).value(), [&] {
    const Term root = abs(base).apply(kPower, exponent * 0.5);
    const Term second = select(equal(exponent, 1), base, with_sign_of(root * root, first));
    builder.write(result, select(is_doubtful, second, first).value());
  });
  return base.with(builder.read(result));
}

// The library needs a quotient that is well within range, so a huge one is first reduced by multiples of the divisor.
Term remainder(Term a, Term b) {
  kernel::Builder& builder = a.builder();
  const double step = a.is_double() ? 0x1p800 : 0x1p100;
  const Term multiple = abs(b) * step;
  const kernel::Value reduced = builder.variable(a.value());
  builder.branch(reduce_lanes(kOr, abs(a) > multiple).value(), [&] {
    builder.write(reduced, a.apply(kRemainder, multiple * step).apply(kRemainder, multiple).value());
  });
  return a.with(builder.read(reduced)).apply(kRemainder, b);
}

// Right for all arguments.
Term in_general(ScalarOp op, std::span<const Argument> arguments, Instructions available) {
  const Term a = arguments[0].term;
  const Term b = arguments.back().term;
  switch (op) {
    case kSign: return select(abs(a) > 0, with_sign_of(a.like(1), a), a);
    case kFloor: return floor(a, available);
    case kCeil: return available.rounding ? a.apply(op) : -floor(-a, available);
    case kRoundAway: return round_away(a, available);
    case kRoundEven: return round_even(a, available);
    case kRsqrt: return a.like(1) / sqrt(a);
    case kExp: return exp(a, available);
    case kExpm1: return expm1(a);
    case kLog: return log(a);
    case kLog1p: return log1p(a);
    case kLogistic: return logistic(a, available);
    case kSinh: return sinh(a);
    case kCosh: return cosh(a);
    case kTanh: return tanh(a);
    case kAsinh:
    case kAcosh: return inverse_hyperbolic(op, a);
    case kErf: return erf(a);
    case kErfInv: return erf_inv(a);
    case kLgamma: return lgamma(a);
    case kRemainder: return remainder(a, b);
    case kPower: return power(a, b);
    case kMinimum:
    case kMaximum:
      return arguments.size() > 2 ? extreme_of_many(op, arguments) : extreme(op, arguments[0], arguments[1]);
    case kNextAfter: return next_after(a, b);
    case kMultiplyAdd: return multiply_add(a, arguments[1].term, b);
    default:
      if ((op >= kNot && op <= kCountLeadingZeros) || (op >= kAnd && op <= kShiftRightLogical)) reject(op, a);
      return arguments.size() == 1 ? a.apply(op) : a.apply(op, b);
  }
}

Term on_floats(ScalarOp op, std::span<const Argument> arguments, Instructions available) {
  const Term a = arguments[0].term;
  if (op == kPower && arguments[1].constant == bits_of(a.element(), 2)) return a * a;
  const std::optional<FastPath> fast =
      available.fast_paths ? fast_path(op, a, arguments.back().term, available) : std::nullopt;
  if (!fast) return in_general(op, arguments, available);
  return mended(*fast, [&] { return in_general(op, arguments, available); });
}

}  // namespace

Term arithmetic(ScalarOp op, std::span<const Argument> arguments, Instructions available) {
  const Term first = arguments[0].term;
  if (op == kSelect) return select(first, arguments[1].term, arguments[2].term);
  if (is_narrow_float(first.element())) reject(op, first);
  if (is_float(first.element())) return on_floats(op, arguments, available);
  return is_integer(first.element()) ? on_integers(op, arguments, available) : on_bools(op, arguments);
}

Term floor_divide(Term x, int64_t divisor) {
  STEPPE_INVARIANT(is_integer(x.element()) && divisor > 0);
  const auto magnitude = static_cast<uint64_t>(divisor);
  const Term sign = is_signed_integer(x.element()) ? x >> (x.width() - 1) : x.like(0);
  if (magnitude > identity_bits(kMinimum, x.element())) return sign;
  if (std::has_single_bit(magnitude)) return x >> std::countr_zero(magnitude);
  if (!is_signed_integer(x.element())) return x / divisor;
  // For a negative x, floor(x / d) = ~(~x / d).
  return ((x ^ sign).bits() / divisor).as(x.element()) ^ sign;
}

Term reduce_lanes(ScalarOp op, Term x) {
  if (x.element() == ElementType::kBool && (op == kAnd || op == kOr))
    return x.with(x.builder().reduce_lanes(op, x.value()));
  while (x.type().lanes > 1) {
    const int count = x.type().lanes / 2;
    const auto half = [&](int first) {
      std::vector<int64_t> lanes(count);
      std::iota(lanes.begin(), lanes.end(), first);
      return Argument{x.with(x.builder().shuffle(x.value(), x.value(), std::move(lanes)))};
    };
    x = arithmetic(op, std::array{half(0), half(count)}, {});
  }
  return x;
}

}  // namespace steppe::codegen
