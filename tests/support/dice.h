#pragma once

#include <cstdint>
#include <initializer_list>
#include <numeric>
#include <random>
#include <utility>
#include <vector>

namespace steppe::test {

// Seeded choices that are the same with every compiler, provided that no call has two of them among its arguments.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : engine_(seed) {}

  std::uint64_t bits() { return engine_(); }

  // Both ends are included.
  std::int64_t between(std::int64_t low, std::int64_t high) {
    return low + static_cast<std::int64_t>(bits() % static_cast<std::uint64_t>(high - low + 1));
  }

  bool percent(int chance) { return between(0, 99) < chance; }

  template <typename T>
  T pick(const std::vector<T>& choices) {
    return choices[between(0, std::ssize(choices) - 1)];
  }

  template <typename T>
  T pick(std::initializer_list<T> choices) {
    return pick(std::vector<T>(choices));
  }

  std::vector<std::int64_t> permutation(std::int64_t size) {
    std::vector<std::int64_t> order(size);
    std::iota(order.begin(), order.end(), 0);
    for (std::int64_t i = size - 1; i > 0; --i) std::swap(order[i], order[between(0, i)]);
    return order;
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace steppe::test
