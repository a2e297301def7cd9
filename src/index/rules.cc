#include "index/rules.h"

#include <array>
#include <numeric>

#include "base/arithmetic.h"
#include "base/error.h"

namespace steppe::index {
namespace {

using Kind = Atom::Kind;

// expr = factor * multiple + rest, where the rest has no term that the factor divides.
struct Split {
  Expr multiple;
  Expr rest;
};

Split split_by(const Expr& expr, int64_t factor) {
  Split split{floor_div(expr.offset(), factor), floor_mod(expr.offset(), factor)};
  for (const Term& term : expr.terms()) {
    if (term.coefficient % factor == 0) {
      split.multiple += Expr(Term{term.atom, term.coefficient / factor});
    } else {
      split.rest += Expr(term);
    }
  }
  return split;
}

// The quotient, if it is the same over the whole range.
std::optional<int64_t> only_quotient(const Expr& dividend, int64_t divisor) {
  const Range range = dividend.range();
  const int64_t first = floor_div(range.low, divisor);
  return first == floor_div(range.high, divisor) ? std::optional(first) : std::nullopt;
}

// dividend = factor * high + low, with 0 <= low < factor and a factor that divides the divisor.
struct Digits {
  int64_t factor;
  Expr high;
  Expr low;
};

std::optional<Digits> find_digits(const Expr& dividend, int64_t divisor) {
  for (const Term& term : dividend.terms()) {
    const int64_t factor = std::gcd(term.coefficient, divisor);
    if (factor == 1) continue;
    const Split split = split_by(dividend, factor);
    if (const auto carry = only_quotient(split.rest, factor)) {
      return Digits{factor, split.multiple + *carry, split.rest - Expr(*carry) * factor};
    }
  }
  return std::nullopt;
}

std::optional<Expr> constant_quotient(const Expr& x, int64_t c) { return only_quotient(x, c); }

std::optional<Expr> multiples_leave_quotient(const Expr& x, int64_t c) {
  const Split split = split_by(x, c);
  if (split.multiple == 0) return std::nullopt;
  return split.multiple + quotient(split.rest, c);
}

std::optional<Expr> low_digits_leave_quotient(const Expr& x, int64_t c) {
  const auto digits = find_digits(x, c);
  if (!digits) return std::nullopt;
  return quotient(digits->high, c / digits->factor);
}

std::optional<Expr> quotients_merge(const Expr& x, int64_t c) {
  if (x.terms().size() != 1) return std::nullopt;
  const auto& [inner, coefficient] = x.terms()[0];
  int64_t product = 0;
  if (inner->kind != Kind::kQuotient || coefficient != 1 || __builtin_mul_overflow(inner->divisor, c, &product)) {
    return std::nullopt;
  }
  return quotient(inner->dividend + Expr(x.offset()) * inner->divisor, product);
}

std::optional<Expr> quotient_enters_remainder(const Expr& x, int64_t c) {
  if (x.terms().size() != 1 || x.offset() != 0) return std::nullopt;
  const auto& [inner, coefficient] = x.terms()[0];
  if (inner->kind != Kind::kRemainder || coefficient != 1 || inner->divisor % c != 0) return std::nullopt;
  return remainder(quotient(inner->dividend, c), inner->divisor / c);
}

std::optional<Expr> remainder_never_wraps(const Expr& x, int64_t c) {
  const auto period = only_quotient(x, c);
  if (!period) return std::nullopt;
  return x - Expr(*period) * c;
}

std::optional<Expr> multiples_leave_remainder(const Expr& x, int64_t c) {
  const Split split = split_by(x, c);
  if (split.multiple == 0) return std::nullopt;
  return remainder(split.rest, c);
}

std::optional<Expr> low_digits_pass_remainder(const Expr& x, int64_t c) {
  const auto digits = find_digits(x, c);
  if (!digits) return std::nullopt;
  return remainder(digits->high, c / digits->factor) * digits->factor + digits->low;
}

std::optional<Expr> remainders_merge(const Expr& x, int64_t c) {
  for (const Term& term : x.terms()) {
    const Atom& inner = *term.atom;
    if (inner.kind == Kind::kRemainder && inner.divisor % (c / std::gcd(term.coefficient, c)) == 0) {
      return remainder(x - Expr(term) + inner.dividend * term.coefficient, c);
    }
  }
  return std::nullopt;
}

constexpr auto kRules = std::to_array<Rule>({
    {"x / c = k where k*c <= x < (k+1)*c", Kind::kQuotient, constant_quotient},
    {"(c*x + y) / c = x + y / c", Kind::kQuotient, multiples_leave_quotient},
    {"(f*x + y) / (f*c) = x / c where 0 <= y < f", Kind::kQuotient, low_digits_leave_quotient},
    {"(x / a + k) / c = (x + a*k) / (a*c)", Kind::kQuotient, quotients_merge},
    {"x % (b*c) / c = x / c % b", Kind::kQuotient, quotient_enters_remainder},
    {"x % c = x - k*c where k*c <= x < (k+1)*c", Kind::kRemainder, remainder_never_wraps},
    {"(c*x + y) % c = y % c", Kind::kRemainder, multiples_leave_remainder},
    {"(f*x + y) % (f*c) = f * (x % c) + y where 0 <= y < f", Kind::kRemainder, low_digits_pass_remainder},
    {"(a * (x % m) + y) % c = (a*x + y) % c where c divides a*m", Kind::kRemainder, remainders_merge},
});

// Joins the remainder `low` with the digits above it, if the sum has them.
std::optional<Expr> join_digits(const Expr& sum, const Term& low) {
  const Expr& whole = low.atom->dividend;
  const int64_t base = low.atom->divisor;
  const Expr above = quotient(whole, base);
  const Expr others = sum - Expr(low);
  Expr joined = others + (whole - above * base) * low.coefficient;
  if (joined.divisions() < others.divisions() + whole.divisions()) return joined;
  for (const Term& high : others.terms()) {
    if (high.atom->kind != Kind::kRemainder || high.coefficient % base != 0) continue;
    if (high.coefficient / base != low.coefficient) continue;
    const Expr digit = remainder(above, high.atom->divisor);
    Expr both =
        others + (remainder(whole, (Expr(base) * high.atom->divisor).offset()) - digit * base) * low.coefficient;
    if (both.divisions() < sum.divisions()) return both;
  }
  return std::nullopt;
}

}  // namespace

std::span<const Rule> division_rules() { return kRules; }

Expr divide(Kind kind, const Expr& dividend, int64_t divisor) {
  STEPPE_INVARIANT(divisor > 0);
  if (divisor == 1) return kind == Kind::kQuotient ? dividend : 0;
  for (const Rule& rule : kRules) {
    if (rule.kind != kind) continue;
    if (auto simpler = rule.apply(dividend, divisor)) return *std::move(simpler);
  }
  return unsimplified_division(kind, dividend, divisor);
}

Expr recombine(const Expr& expr) {
  if (expr.divisions() < 2) return expr;
  for (const Term& term : expr.terms()) {
    if (term.atom->kind != Kind::kRemainder) continue;
    if (const auto joined = join_digits(expr, term)) return recombine(*joined);
  }
  return expr;
}

}  // namespace steppe::index
