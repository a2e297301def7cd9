// The rules that simplify quotients and remainders. One table drives the simplifier and its random test.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "index/expr.h"

namespace steppe::index {

struct Rule {
  std::string_view name;
  Atom::Kind kind;
  // Gives nothing where the rule does not apply.
  std::optional<Expr> (*apply)(const Expr& dividend, int64_t divisor);
};

std::span<const Rule> division_rules();

// Applies the first rule that fits.
Expr divide(Atom::Kind kind, const Expr& dividend, int64_t divisor);

// Undoes splits, as in c * (x / c) + x % c = x, so that a reshape of dense data costs nothing.
Expr recombine(const Expr& expr);

}  // namespace steppe::index
