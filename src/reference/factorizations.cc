// Any sound algorithm for these is exact for operands a few roundings away. The bounds say how far that moves the
// result, and give up where the matrix is too close to singular to tell.
#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "reference/parts.h"
#include "reference/whole_tensor_ops.h"

namespace steppe::reference {
namespace {

using Wide = long double;
using Number = std::complex<Wide>;

template <typename Entry>
class Matrix {
 public:
  template <typename Make>
  Matrix(int64_t rows, int64_t columns, const Make& make) : rows_(rows), columns_(columns) {
    for (int64_t i = 0; i < rows * columns; ++i) entries_.push_back(make(i / columns, i % columns));
  }

  int64_t rows() const { return rows_; }
  int64_t columns() const { return columns_; }
  Entry& operator()(int64_t i, int64_t j) { return entries_[(i * columns_) + j]; }
  const Entry& operator()(int64_t i, int64_t j) const { return entries_[(i * columns_) + j]; }

  // `make` takes an entry and its place.
  template <typename Make>
  auto map(const Make& make) const {
    return Matrix<decltype(make(entries_[0], 0, 0))>(rows_, columns_,
                                                     [&](int64_t i, int64_t j) { return make((*this)(i, j), i, j); });
  }

  Matrix transposed() const {
    return {columns_, rows_, [&](int64_t i, int64_t j) { return (*this)(j, i); }};
  }

 private:
  int64_t rows_, columns_;
  std::vector<Entry> entries_;
};

using Sizes = Matrix<Wide>;

Sizes operator*(const Sizes& a, const Sizes& b) {
  return {a.rows(), b.columns(), [&](int64_t i, int64_t j) {
            Wide sum = 0;
            for (int64_t k = 0; k < a.columns(); ++k) sum += a(i, k) * b(k, j);
            return sum;
          }};
}

Wide row_sum(const Sizes& a, int64_t i) {
  Wide sum = 0;
  for (int64_t j = 0; j < a.columns(); ++j) sum += a(i, j);
  return std::isnan(sum) ? kInfinity : sum;
}

Wide norm(const Sizes& a) {
  Wide largest = 0;
  for (int64_t i = 0; i < a.rows(); ++i) largest = std::max(largest, row_sum(a, i));
  return largest;
}

Matrix<Number> centers(const Matrix<Disc>& a) {
  return a.map([](const Disc& disc, int64_t, int64_t) { return disc.center; });
}

Sizes sizes(const Matrix<Number>& a) {
  return a.map([](Number x, int64_t, int64_t) { return std::abs(x); });
}

// Of a sum of n products, which may be complex.
Wide rounding_error(ElementType type, int64_t n) {
  constexpr int64_t kExtraRoundings = 8;
  return static_cast<Wide>(n + kExtraRoundings) * format_of(working_type(part_type(type))).epsilon();
}

// Solves a * x = b, where `a` is triangular.
Matrix<Number> substitute(const Matrix<Number>& a, bool lower, Matrix<Number> b) {
  const int64_t n = a.rows();
  const auto nth = [&](int64_t step) { return lower ? step : n - 1 - step; };
  for (int64_t step = 0; step < n; ++step) {
    const int64_t i = nth(step);
    for (int64_t j = 0; j < b.columns(); ++j) {
      for (int64_t earlier = 0; earlier < step; ++earlier) b(i, j) -= a(i, nth(earlier)) * b(nth(earlier), j);
      b(i, j) = a(i, i).imag() == 0 ? b(i, j) / a(i, i).real() : b(i, j) / a(i, i);
    }
  }
  return b;
}

Sizes inverse_sizes(const Matrix<Number>& a, bool lower) {
  return sizes(substitute(a, lower, a.map([](Number, int64_t i, int64_t j) { return Number(i == j ? 1 : 0); })));
}

// With G = |inverse(a)| * |error of a|, the error d of x meets d <= G * |x| + |inverse(a)| * |error of b| + G * d.
Matrix<Disc> solve(const Matrix<Disc>& a, bool lower, const Matrix<Disc>& b, Wide error) {
  const auto errors = [&](const Disc& disc, int64_t, int64_t) { return disc.radius + (error * std::abs(disc.center)); };
  const Matrix<Number> x = substitute(centers(a), lower, centers(b));
  const Sizes inverse = inverse_sizes(centers(a), lower);
  const Sizes gain = inverse * a.map(errors);
  const Sizes from_a = gain * sizes(x);
  const Sizes first_order =
      (inverse * b.map(errors)).map([&](Wide size, int64_t i, int64_t j) { return size + from_a(i, j); });
  const Wide most = 2 * norm(gain) < 1 ? 2 * norm(first_order) : kInfinity;
  return x.map(
      [&](Number center, int64_t i, int64_t j) { return Disc{center, first_order(i, j) + (row_sum(gain, i) * most)}; });
}

// Reads the lower triangle, with `shift` added to its diagonal.
std::optional<Matrix<Number>> factor(const Matrix<Disc>& a, Wide shift) {
  Matrix<Number> l = a.map([](const Disc& disc, int64_t i, int64_t j) { return i < j ? Number() : disc.center; });
  for (int64_t j = 0; j < l.rows(); ++j) {
    for (int64_t i = j; i < l.rows(); ++i) {
      for (int64_t k = 0; k < j; ++k) l(i, j) -= l(i, k) * std::conj(l(j, k));
      if (i == j && !(l(j, j).real() + shift > 0)) return std::nullopt;
      l(i, j) = i == j ? std::sqrt(l(j, j).real() + shift) : l(i, j) / l(j, j).real();
    }
  }
  return l;
}

// To first order, a change E of the matrix changes its factor L by L * lower_triangle(inverse(L) * E * inverse(L)').
Matrix<Disc> with_errors(const Matrix<Number>& l, const Matrix<Disc>& a, Wide error) {
  constexpr Wide kLargestChange = 0.125;
  const Sizes inverse = inverse_sizes(l, true);
  const Sizes change = (sizes(l) * sizes(l).transposed()).map([&](Wide size, int64_t i, int64_t j) {
    return (error * size) + a(std::max(i, j), std::min(i, j)).radius;
  });
  const Sizes relative = inverse * change * inverse.transposed();
  const Wide reach = norm(relative);
  const Sizes radii = sizes(l) * relative.map([&](Wide size, int64_t i, int64_t j) {
    return i < j ? 0 : 2 * (size + (reach * reach));
  });
  return l.map([&](Number center, int64_t i, int64_t j) {
    return Disc{center, reach < kLargestChange ? radii(i, j) : kInfinity};
  });
}

bool is_surely_indefinite(const Matrix<Disc>& a, Wide error) {
  const Wide reach = norm(a.map([&](const Disc&, int64_t i, int64_t j) {
    const Disc& disc = a(std::max(i, j), std::min(i, j));
    return disc.radius + (error * static_cast<Wide>(a.rows()) * std::abs(disc.center));
  }));
  return std::isfinite(reach) && !factor(a, reach);
}

std::vector<Matrix<Disc>> matrices_of(const PartBounds& tensor) {
  const std::vector<Disc> discs = discs_of(tensor);
  const int64_t columns = tensor.type.shape.back();
  const int64_t rows = tensor.type.shape[tensor.type.shape.size() - 2];
  std::vector<Matrix<Disc>> matrices;
  for (int64_t start = 0; start < std::ssize(discs); start += rows * columns) {
    matrices.emplace_back(rows, columns, [&](int64_t i, int64_t j) { return discs[start + (i * columns) + j]; });
  }
  return matrices;
}

void append(Estimates& estimates, ElementType type, const Matrix<Disc>& matrix) {
  for (int64_t i = 0; i < matrix.rows(); ++i) {
    const Estimates row = estimates_of(type, {&matrix(i, 0), static_cast<size_t>(matrix.columns())});
    estimates.insert(estimates.end(), row.begin(), row.end());
  }
}

}  // namespace

// The transpose of a Hermitian matrix is Hermitian too, and its lower factor is the transpose of the upper one.
Estimates cholesky(const stablehlo::Op& op, const PartBounds& operand) {
  const ElementType type = operand.type.element;
  const bool lower = op.integer("lower") != 0;
  Estimates estimates;
  for (const Matrix<Disc>& given : matrices_of(operand)) {
    const Matrix<Disc> a = lower ? given : given.transposed();
    const Wide error = rounding_error(type, a.rows());
    if (const auto l = factor(a, 0)) {
      const Matrix<Disc> result = with_errors(*l, a, error);
      append(estimates, type, lower ? result : result.transposed());
      continue;
    }
    const ElementType part = part_type(type);
    const Estimate failure = {
        Scalar::real(round_to(part, std::numeric_limits<Wide>::quiet_NaN())),
        is_surely_indefinite(a, error) ? maybe_rounded(part, Interval::some_nan()) : Interval::anything(part)};
    estimates.insert(estimates.end(), a.rows() * a.rows() * part_count(type), failure);
  }
  return estimates;
}

// x * a = b is the transpose of a' * x' = b'.
Estimates triangular_solve(const stablehlo::Op& op, const PartBounds& a, const PartBounds& b) {
  const ElementType type = b.type.element;
  const bool on_left = op.integer("left_side") != 0;
  const bool lower = op.integer("lower") != 0;
  const bool unit_diagonal = op.integer("unit_diagonal") != 0;
  const bool conjugates = op.text("transpose_a") == "ADJOINT";
  const bool transposes = (op.text("transpose_a") != "NO_TRANSPOSE") == on_left;
  const std::vector<Matrix<Disc>> sides = matrices_of(b);
  Estimates estimates;
  size_t next = 0;
  for (const Matrix<Disc>& given : matrices_of(a)) {
    const Matrix<Disc> triangle = given.map([&](const Disc& disc, int64_t i, int64_t j) {
      if (i == j ? unit_diagonal : (i < j) == lower) return Disc{i == j ? 1 : 0};
      return Disc{conjugates ? std::conj(disc.center) : disc.center, disc.radius};
    });
    const Matrix<Disc>& side = sides[next++];
    const Matrix<Disc> x = solve(transposes ? triangle.transposed() : triangle, lower != transposes,
                                 on_left ? side : side.transposed(), rounding_error(type, given.rows()));
    append(estimates, type, on_left ? x : x.transposed());
  }
  return estimates;
}

}  // namespace steppe::reference
