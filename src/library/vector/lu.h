// Gaussian elimination of a matrix that fits in the first-level cache, with the lanes along its rows.
#pragma once

#include <cstdint>

#include "library/vector/lanes.h"

namespace steppe::library {
namespace {

// The first of the largest, or a NaN, which then reaches all later steps.
template <typename T>
int find_pivot(const T* column, int first, int rows, std::int64_t pitch) {
  int pivot = first;
  T largest = -1;
  for (int i = first; i < rows; ++i) {
    const auto size = static_cast<T>(__builtin_fabs(column[i * pitch]));
    if (__builtin_isnan(size)) return i;
    pivot = size > largest ? i : pivot;
    largest = size > largest ? size : largest;
  }
  return pivot;
}

template <typename T, int Count>
void factor_lu(T* matrix, int rows, int columns, std::int64_t pitch, int* pivots) {
  using Wide = Lanes<T, Count>;
  using Vector = Wide::Vector;
  Vector lanes{};
  for (int lane = 0; lane < Count; ++lane) lanes[lane] = static_cast<T>(lane);
  for (int k = 0; k < rows && k < columns; ++k) {
    T* const top = matrix + (k * pitch);
    pivots[k] = find_pivot(matrix + k, k, rows, pitch);
    T* const chosen = matrix + (pivots[k] * pitch);
    for (int j = 0; j < columns; j += Count) {
      const Vector old = Wide::load(top + j);
      Wide::store(top + j, Wide::load(chosen + j));
      Wide::store(chosen + j, old);
    }
    const T divisor = top[k] == 0 ? 1 : top[k];
    const int first = k / Count * Count;
    const auto own = static_cast<T>(k - first);
    const Vector head = Wide::load(top + first);
    for (T* row = top + pitch; row < matrix + (rows * pitch); row += pitch) {
      const T factor = row[k] / divisor;
      const Vector old = Wide::load(row + first);
      // To subtract zero spreads the factor over the lanes.
      Wide::store(row + first, lanes > own ? old - (factor * head) : lanes == own ? factor - Vector{} : old);
      for (int j = first + Count; j < columns; j += Count)
        Wide::store(row + j, Wide::load(row + j) - (factor * Wide::load(top + j)));
    }
  }
}

}  // namespace
}  // namespace steppe::library
