#include "index/sizes.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/error.h"

namespace steppe::index {
namespace {

using Kind = Atom::Kind;
using Factors = std::vector<std::shared_ptr<const Atom>>;

Factors factors_of(const Term& term) { return term.atom->factors.empty() ? Factors{term.atom} : term.atom->factors; }

struct Monomial {
  int64_t coefficient = 0;
  Factors factors;
};

// By degree and then by factors, which is an order that multiplying keeps.
Monomial leading_monomial(const Expr& expr) {
  const auto rank = [](const Factors& factors) {
    std::vector<uint64_t> hashes;
    for (const auto& factor : factors) hashes.push_back(factor->hash);
    std::ranges::sort(hashes, std::greater());
    return std::pair(factors.size(), hashes);
  };
  Monomial leading{expr.offset(), {}};
  for (const Term& term : expr.terms()) {
    if (Factors factors = factors_of(term); rank(factors) > rank(leading.factors))
      leading = {term.coefficient, std::move(factors)};
  }
  return leading;
}

// c*d * (x / d) = c*x - c * (x % d)
Expr without_quotients(const Expr& expr) {
  for (const Term& term : expr.terms()) {
    const Atom& atom = *term.atom;
    if (atom.kind != Kind::kQuotient || term.coefficient % atom.divisor != 0) continue;
    const Expr whole = atom.dividend - unsimplified_division(Kind::kRemainder, atom.dividend, atom.divisor);
    return without_quotients(expr - Expr(term) + whole * (term.coefficient / atom.divisor));
  }
  return expr;
}

// With each size counted from its least value, so that what products have in common cancels.
Expr from_least_sizes(const Expr& expr) {
  return substitute_varying(expr, [](const Atom& symbol) {
    return variable(symbol.variable, {0, symbol.range.high - symbol.range.low}) + symbol.range.low;
  });
}

Expr extreme_of_unit(const Expr& unit, std::span<const Expr> axis_sizes, bool greatest) {
  if (unit.axes() == 0) return unit;
  const Atom& atom = *unit.terms()[0].atom;
  if (atom.kind == Kind::kVariable) return greatest ? axis_sizes[atom.variable] - 1 : 0;
  if (atom.kind == Kind::kQuotient) return quotient(extreme(atom.dividend, axis_sizes, greatest), atom.divisor);
  return greatest ? atom.range.high : atom.range.low;
}

}  // namespace

Expr at_typical_sizes(const Expr& expr) {
  return substitute_varying(expr, [](const Atom& symbol) { return Expr(symbol.typical); });
}

int64_t value_at(const Expr& size, std::span<const int64_t> values) {
  return size.is_constant() ? size.offset() : evaluate(size, [&](int id) { return values[id - kFirstSize]; });
}

Expr product(std::span<const Expr> sizes) {
  Expr result = 1;
  for (const Expr& size : sizes) result = result * size;
  return result;
}

Expr flatten(std::span<const Expr> indices, std::span<const Expr> sizes) {
  // Digits join only while their weights are numbers, so each run of fixed sizes is flattened by itself.
  Expr offset;
  for (size_t begin = 0; begin < sizes.size();) {
    std::vector<int64_t> run{1};
    while (begin + run.size() < sizes.size() && sizes[begin + run.size()].is_constant())
      run.push_back(sizes[begin + run.size()].offset());
    offset = offset * product(sizes.subspan(begin, run.size())) + flatten(indices.subspan(begin, run.size()), run);
    begin += run.size();
  }
  return offset;
}

std::optional<Expr> exact_quotient(const Expr& dividend, const Expr& divisor) {
  STEPPE_INVARIANT(divisor != 0);
  const Monomial by = leading_monomial(divisor);
  Expr result;
  for (Expr rest = dividend; rest != 0;) {
    Monomial next = leading_monomial(rest);
    if (next.coefficient % by.coefficient != 0) return std::nullopt;
    for (const auto& factor : by.factors) {
      const auto found = std::ranges::find(next.factors, factor);
      if (found == next.factors.end()) return std::nullopt;
      next.factors.erase(found);
    }
    Expr step = next.coefficient / by.coefficient;
    for (const auto& factor : next.factors) step = step * Expr(Term{factor});
    result += step;
    rest = rest - step * divisor;
  }
  return result;
}

std::vector<ScaledUnit> by_units(const Expr& expr) {
  std::vector<ScaledUnit> parts;
  parts.reserve(expr.terms().size() + 1);
  const bool varies = expr.sizes() != 0;
  if (expr.offset() != 0) parts.push_back({1, expr.offset()});
  for (const Term& term : expr.terms()) {
    if (!varies) {
      parts.push_back({Expr(Term{term.atom}), term.coefficient});
      continue;
    }
    ScaledUnit part{1, term.coefficient};
    for (const auto& factor : factors_of(term)) {
      Expr& side = factor->is_size ? part.scale : part.unit;
      side = side * Expr(Term{factor});
    }
    if (const auto known = std::ranges::find(parts, part.unit, &ScaledUnit::unit); known != parts.end()) {
      known->scale += part.scale;
    } else {
      parts.push_back(std::move(part));
    }
  }
  return parts;
}

Expr stride_of(const Expr& expr, int axis) {
  if (expr.sizes() == 0) return expr.coefficient(axis);
  for (const auto& [unit, scale] : by_units(expr)) {
    if (unit.coefficient(axis) != 0) return scale;
  }
  return 0;
}

AxisSet divided_axes(const Expr& expr) {
  if (expr.sizes() == 0) return expr.nonlinear_axes();
  AxisSet axes = 0;
  for (const ScaledUnit& part : by_units(expr)) axes |= part.unit.nonlinear_axes();
  return axes;
}

int64_t least(const Expr& expr) {
  if (expr.sizes() == 0) return expr.range().low;
  const Expr whole = without_quotients(expr);
  const int64_t bound = std::max({expr.range().low, whole.range().low, from_least_sizes(whole).range().low});
  // A multiple has fewer quotients, as 2 * (n - n/2) = n + n%2 has.
  constexpr int64_t kLargest = int64_t{1} << 30U;
  const auto divided =
      std::ranges::find(whole.terms(), Kind::kQuotient, [](const Term& term) { return term.atom->kind; });
  if (divided == whole.terms().end()) return bound;
  const int64_t factor = divided->atom->divisor;
  if (std::max({factor, -whole.range().low, whole.range().high}) > kLargest) return bound;
  return std::max(bound, ceil_div(least(whole * factor), factor));
}

Expr extreme(const Expr& expr, std::span<const Expr> axis_sizes, bool greatest) {
  Expr bound;
  for (const auto& [unit, scale] : by_units(expr)) {
    const bool rises = scale.range().low >= 0 || least(scale) >= 0;
    if (unit.axes() == 0 || rises || scale.range().high <= 0 || least(-scale) >= 0) {
      bound += extreme_of_unit(unit, axis_sizes, greatest == rises) * scale;
    } else {
      const Range range = (unit * scale).range();
      bound += greatest ? range.high : range.low;
    }
  }
  return bound;
}

}  // namespace steppe::index
