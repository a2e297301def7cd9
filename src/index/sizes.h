// Arithmetic and proofs with the program's sizes, which stay symbols until it is called.
#pragma once

#include <optional>

#include "index/expr.h"

namespace steppe::index {

inline SizeSet size_bit(int number) { return SizeSet{1} << static_cast<unsigned>(number); }
inline Expr size_symbol(int number, Range range, int64_t typical) {
  return varying_symbol(kFirstSize + number, range, typical, size_bit(number));
}

// With the values that plans are priced at.
Expr at_typical_sizes(const Expr& expr);
// The largest value that it takes then.
inline int64_t typical(const Expr& size) { return at_typical_sizes(size).range().high; }
int64_t value_at(const Expr& size, std::span<const int64_t> values);

Expr product(std::span<const Expr> sizes);
// A row-major offset.
Expr flatten(std::span<const Expr> indices, std::span<const Expr> sizes);
// If dividing them as polynomials leaves nothing.
std::optional<Expr> exact_quotient(const Expr& dividend, const Expr& divisor);

struct ScaledUnit {
  Expr unit;   // 1, or an atom with no size among its factors
  Expr scale;  // a size
};

// As a sum in which no unit comes twice.
std::vector<ScaledUnit> by_units(const Expr& expr);
// Its coefficient, which may be a size.
Expr stride_of(const Expr& expr, int axis);
// Those that do more than step by their stride.
AxisSet divided_axes(const Expr& expr);

// A number that it never falls below. Unlike its range, this knows that n*m - n and n - 2*(n/2) are not negative.
int64_t least(const Expr& expr);
// A bound without axes, where each runs up to its size.
Expr extreme(const Expr& expr, std::span<const Expr> axis_sizes, bool greatest);
inline bool is_never_negative(const Expr& margin, std::span<const Expr> axis_sizes) {
  return margin.range().low >= 0 || least(extreme(margin, axis_sizes, false)) >= 0;
}

}  // namespace steppe::index
