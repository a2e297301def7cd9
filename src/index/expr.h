// Index expressions: sums of interned atoms that know their ranges. Equal sums have equal representations.
#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/element_type.h"

namespace steppe::index {

// Both ends are included. Ends that overflow saturate.
struct Range {
  int64_t low = 0;
  int64_t high = 0;
};

// Variables below this id are axes. The rest are symbols: numbers that stay fixed while the axes run.
constexpr int kMaxAxes = 64;

// Symbols from this id on are the program's sizes, which are known only when it is called.
constexpr int kFirstSize = 1024;
constexpr int kMaxSizes = 64;

// A bit for each of those.
using SizeSet = uint64_t;

// A bit for each axis.
using AxisSet = uint64_t;
constexpr AxisSet axis_bit(int axis) { return AxisSet{1} << static_cast<unsigned>(axis); }
constexpr bool contains(AxisSet set, int axis) { return (set & axis_bit(axis)) != 0; }

struct Atom;

struct Term {
  std::shared_ptr<const Atom> atom;
  int64_t coefficient = 1;

  bool operator==(const Term&) const = default;
};

// Arithmetic whose coefficients pass 64 bits throws InputError.
class Expr {
 public:
  Expr(int64_t constant = 0) : offset_(constant) {}  // NOLINT(google-explicit-constructor)
  explicit Expr(Term term) : terms_{std::move(term)} {}

  const std::vector<Term>& terms() const { return terms_; }
  int64_t offset() const { return offset_; }
  bool is_constant() const { return terms_.empty(); }

  Range range() const;
  AxisSet axes() const;
  // The axes that occur inside a quotient, a remainder or a product.
  AxisSet nonlinear_axes() const;
  // That it varies with.
  SizeSet sizes() const;
  // Whether it follows from the program's sizes alone, as a constant does too.
  bool is_size() const;
  // Of the variable's own term.
  int64_t coefficient(int variable) const;
  // Counted as in a tree, so this bounds the cost of walking the expression.
  int divisions() const;
  uint64_t hash() const;

  friend Expr operator+(const Expr& left, const Expr& right);
  friend Expr operator*(const Expr& expr, int64_t factor);
  friend Expr operator*(const Expr& left, const Expr& right);
  friend Expr operator-(const Expr& expr) { return expr * -1; }
  friend Expr operator-(const Expr& left, const Expr& right) { return left + -right; }
  Expr& operator+=(const Expr& other) { return *this = *this + other; }
  bool operator==(const Expr&) const = default;

 private:
  std::vector<Term> terms_;
  int64_t offset_ = 0;
};

struct Atom {
  enum class Kind : std::uint8_t { kVariable, kQuotient, kRemainder, kProduct };

  Kind kind = Kind::kVariable;
  int variable = 0;
  Expr dividend;
  int64_t divisor = 1;
  std::vector<std::shared_ptr<const Atom>> factors;  // in order, and none of them a product
  Range range;
  int64_t typical = 0;  // of a symbol that varies with the program's sizes: the value that plans are priced at
  AxisSet axes = 0;
  SizeSet sizes = 0;
  bool is_size = false;
  int divisions = 0;
  uint64_t hash = 0;
};

Expr variable(int id, Range range);
inline Expr axis(int id, int64_t extent) { return variable(id, {0, extent - 1}); }
// One of the program's sizes, or another symbol that takes any value of its range as those vary.
Expr varying_symbol(int id, Range range, int64_t typical, SizeSet sizes);

// The atom as given. `quotient` and `remainder` simplify.
Expr unsimplified_division(Atom::Kind kind, const Expr& dividend, int64_t divisor);

// Floor division by a positive number, and what it leaves.
Expr quotient(const Expr& dividend, int64_t divisor);
Expr remainder(const Expr& dividend, int64_t divisor);

// Puts values[i] in the place of axis i. Symbols stay.
Expr substitute(const Expr& expr, std::span<const Expr> values);
// Puts what `value_of` gives in the place of each symbol that varies with the program's sizes.
Expr substitute_varying(const Expr& expr, const std::function<Expr(const Atom&)>& value_of);

// Between a row-major offset and the indices of a shape.
Expr flatten(std::span<const Expr> indices, std::span<const int64_t> shape);
std::vector<Expr> unflatten(const Expr& offset, std::span<const int64_t> shape);

int64_t evaluate(const Expr& expr, const std::function<int64_t(int variable)>& value_of);
std::string to_string(const Expr& expr);

}  // namespace steppe::index
