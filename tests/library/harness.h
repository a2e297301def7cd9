// Calls routines on guarded buffers.
#pragma once

#include <algorithm>
#include <complex>
#include <vector>

#include "base/routine.h"
#include "library/vector/kernels.h"

namespace steppe::test {

using Bytes = std::vector<std::byte>;

template <typename T>
Bytes bytes_of(const std::vector<T>& elements) {
  const auto bytes = std::as_bytes(std::span(elements));
  return {bytes.begin(), bytes.end()};
}

template <typename T>
std::vector<T> elements_of(const Bytes& bytes) {
  std::vector<T> elements(bytes.size() / sizeof(T));
  std::ranges::copy(bytes, reinterpret_cast<std::byte*>(elements.data()));
  return elements;
}

using Number = std::complex<double>;
using Numbers = std::vector<Number>;

// For int32, float32, float64 and the complex types. A real type drops the imaginary parts.
Bytes encode(const Numbers& numbers, ElementType type);
Numbers decode(const Bytes& bytes, ElementType type);

// Parts are between -1 and 1, and every float type holds them exactly.
Numbers random_numbers(const TensorType& type, uint64_t seed);

double epsilon_of(ElementType type);
// Infinite if either has a NaN.
double largest_difference(const Numbers& left, const Numbers& right);

// Of each instruction set that the host has.
std::vector<library::Kernels> all_kernels();

std::vector<Bytes> run_routine(const Routine& routine, const RoutineFunction& function,
                               const std::vector<Bytes>& operands);

}  // namespace steppe::test
