// The Fourier transform of complex numbers along one axis, for any length in n log n time.
#pragma once

#include <complex>
#include <functional>
#include <vector>

#include "library/vector/kernels.h"

namespace steppe::library {

// exp(-2 pi i k / count), from two short tables and more exactly than a double holds it.
class UnitRoots {
 public:
  explicit UnitRoots(std::int64_t count);
  // Needs 0 <= k < count.
  std::complex<long double> operator[](std::int64_t k) const;

 private:
  unsigned fine_bits_;
  std::vector<std::complex<long double>> coarse_, fine_;
};

// Arrays of the shape [outer, length, inner], whose outer axes may have gaps.
template <typename T>
struct Lines {
  const std::complex<T>* in = nullptr;
  std::int64_t in_pitch = 0;
  std::complex<T>* out = nullptr;  // may be `in`
  std::int64_t out_pitch = 0;
  std::int64_t outer = 1;
  std::int64_t inner = 1;
  bool inverse = false;
  T scale = 1;
};

template <typename T>
using ComplexTransform = std::function<void(const Lines<T>& lines, int threads)>;

// For about `lines` lines at a time.
template <typename T>
ComplexTransform<T> plan_transform(std::int64_t length, std::int64_t lines, const FourierKernels<T>& kernels);

}  // namespace steppe::library
