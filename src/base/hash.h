#pragma once

#include <cstdint>

namespace steppe {

// For hash tables. The multiplier is 2^64 over the golden ratio.
constexpr std::uint64_t hash_combine(std::uint64_t seed, std::uint64_t value) {
  const std::uint64_t mixed = (seed ^ value) * 0x9e3779b97f4a7c15ULL;
  return (mixed ^ (mixed >> 29U)) + 0x632be59bd9b4e019ULL;
}

}  // namespace steppe
