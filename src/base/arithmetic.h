// Integer helpers for sizes and indices.
#pragma once

#include <cstdint>
#include <span>

namespace steppe {

// These round towards minus infinity, and need a positive divisor.
constexpr std::int64_t floor_div(std::int64_t a, std::int64_t b) { return (a / b) - (a % b < 0 ? 1 : 0); }
constexpr std::int64_t floor_mod(std::int64_t a, std::int64_t b) { return (a % b) + (a % b < 0 ? b : 0); }

constexpr std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return (a / b) + (a % b > 0 ? 1 : 0); }
constexpr std::int64_t round_up(std::int64_t a, std::int64_t b) { return ceil_div(a, b) * b; }

constexpr std::uint64_t low_bits(std::int64_t count) {
  return count == 64 ? ~std::uint64_t{0} : (std::uint64_t{1} << count) - 1;
}

// In floating point, because iteration spaces can pass 2^63.
constexpr double volume(std::span<const std::int64_t> extents) {
  double result = 1;
  for (std::int64_t extent : extents) result *= static_cast<double>(extent);
  return result;
}

// a * x + b * y = gcd, which is not negative.
struct Bezout {
  std::int64_t gcd, x, y;
};

constexpr Bezout bezout(std::int64_t a, std::int64_t b) {
  if (b == 0) return a < 0 ? Bezout{-a, -1, 0} : Bezout{a, 1, 0};
  const Bezout rest = bezout(b, a % b);
  return {rest.gcd, rest.y, rest.x - ((a / b) * rest.y)};
}

}  // namespace steppe
