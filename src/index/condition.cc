#include "index/condition.h"

#include <algorithm>
#include <numeric>

namespace steppe::index {
namespace {

uint64_t order_of(const Expr& margin) { return (margin - margin.offset()).hash(); }

}  // namespace

Condition Condition::within(const Expr& index, const Expr& extent) {
  Condition result;
  result.require(index);
  result.require(extent - 1 - index);
  return result;
}

void Condition::require(const Expr& margin) {
  const Range range = margin.range();
  if (range.low >= 0 || never()) return;
  if (range.high < 0) {
    margins_ = {-1};
    return;
  }
  int64_t factor = 0;
  for (const Term& term : margin.terms()) factor = std::gcd(factor, term.coefficient);
  const Expr reduced = quotient(margin, factor);
  if (implies(reduced)) return;
  std::erase_if(margins_, [&](const Expr& known) { return known.terms() == reduced.terms(); });
  margins_.insert(std::ranges::upper_bound(margins_, order_of(reduced), {}, order_of), reduced);
}

Condition& Condition::operator&=(const Condition& other) {
  for (const Expr& margin : other.margins_) require(margin);
  return *this;
}

bool Condition::implies(const Expr& margin) const {
  return never() || std::ranges::any_of(margins_, [&](const Expr& known) {
           return known.terms() == margin.terms() && known.offset() <= margin.offset();
         });
}

bool Condition::implies(const Condition& other) const {
  return std::ranges::all_of(other.margins_, [&](const Expr& margin) { return implies(margin); });
}

AxisSet Condition::axes() const {
  AxisSet result = 0;
  for (const Expr& margin : margins_) result |= margin.axes();
  return result;
}

Condition substitute(const Condition& condition, std::span<const Expr> values) {
  Condition result;
  for (const Expr& margin : condition.margins()) result.require(substitute(margin, values));
  return result;
}

std::string to_string(const Condition& condition) {
  std::string text;
  for (const Expr& margin : condition.margins()) text += (text.empty() ? "" : " and ") + to_string(margin) + " >= 0";
  return text;
}

}  // namespace steppe::index
