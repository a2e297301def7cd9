#pragma once

#include <span>
#include <string>
#include <vector>

#include "index/expr.h"

namespace steppe::index {

// Holds where none of its margins is negative. Margins that the ranges prove are dropped, so an empty condition
// always holds.
class Condition {
 public:
  // 0 <= index < extent
  static Condition within(const Expr& index, const Expr& extent);

  void require(const Expr& margin);
  Condition& operator&=(const Condition& other);
  friend Condition operator&(Condition left, const Condition& right) { return left &= right; }

  const std::vector<Expr>& margins() const { return margins_; }
  bool always() const { return margins_.empty(); }
  bool never() const { return margins_.size() == 1 && margins_[0].is_constant(); }
  // May miss an implication, but never claims a false one.
  bool implies(const Expr& margin) const;
  bool implies(const Condition& other) const;
  AxisSet axes() const;

  bool operator==(const Condition&) const = default;

 private:
  std::vector<Expr> margins_;
};

Condition substitute(const Condition& condition, std::span<const Expr> values);
std::string to_string(const Condition& condition);

}  // namespace steppe::index
