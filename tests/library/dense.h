// Plain matrices of complex doubles, for checking what the routines give.
#pragma once

#include <functional>

#include "library/harness.h"

namespace steppe::test {

struct Dense {
  int64_t rows = 0;
  int64_t columns = 0;
  Numbers elements;

  static Dense of(int64_t rows, int64_t columns, const std::function<Number(int64_t, int64_t)>& element) {
    Dense result{rows, columns};
    for (int64_t i = 0; i < rows * columns; ++i) result.elements.push_back(element(i / columns, i % columns));
    return result;
  }
  static Dense identity(int64_t size, double scale = 1) {
    return of(size, size, [&](int64_t i, int64_t j) { return i == j ? scale : 0; });
  }

  Number operator()(int64_t i, int64_t j) const { return elements[(i * columns) + j]; }

  Dense transposed() const {
    return of(columns, rows, [&](int64_t i, int64_t j) { return (*this)(j, i); });
  }
  Dense adjoint() const {
    return of(columns, rows, [&](int64_t i, int64_t j) { return std::conj((*this)(j, i)); });
  }
  Dense corner(int64_t height, int64_t width) const { return of(height, width, *this); }
  // Keeps the diagonals from `lowest` to `highest`, where the main one is 0.
  Dense band(int64_t lowest, int64_t highest) const {
    return of(rows, columns,
              [&](int64_t i, int64_t j) { return j - i >= lowest && j - i <= highest ? (*this)(i, j) : 0; });
  }
  Dense upper(int64_t lowest = 0) const { return band(lowest, columns); }
  Dense lower(int64_t highest = 0) const { return band(-rows, highest); }
  // Of a vector, which is one row.
  Dense as_diagonal() const {
    return of(columns, columns, [&](int64_t i, int64_t j) { return i == j ? elements[i] : 0; });
  }

  Dense operator+(const Dense& other) const {
    return of(rows, columns, [&](int64_t i, int64_t j) { return (*this)(i, j) + other(i, j); });
  }
  Dense operator*(const Dense& other) const {
    Dense product{rows, other.columns, Numbers(rows * other.columns)};
    const auto* from = reinterpret_cast<const double*>(other.elements.data());
    for (int64_t i = 0; i < rows * columns; ++i) {
      auto* to = reinterpret_cast<double*>(product.elements.data() + (i / columns * other.columns));
      const double* row = from + (2 * (i % columns) * other.columns);
      const double re = elements[i].real();
      const double im = elements[i].imag();
      for (int64_t j = 0; j < 2 * other.columns; j += 2) {
        to[j] += (re * row[j]) - (im * row[j + 1]);
        to[j + 1] += (re * row[j + 1]) + (im * row[j]);
      }
    }
    return product;
  }
};

}  // namespace steppe::test
