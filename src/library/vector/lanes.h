// Vectors of any width, in the compilers' own notation. Everything here has internal linkage, because the files that
// include it are compiled for different instruction sets.
#pragma once

#include <cstddef>
#include <cstring>
#include <utility>

namespace steppe::library {
namespace {

template <typename T, int Count>
struct Lanes {
  using Vector [[gnu::vector_size(Count * sizeof(T)), gnu::may_alias]] = T;

  static Vector load(const void* from) {
    Vector value;
    std::memcpy(&value, from, sizeof(value));
    return value;
  }
  static void store(void* to, Vector value) { std::memcpy(to, &value, sizeof(value)); }

  // Lane i of the result is lane Pattern::source(i) of `a` and `b` laid end to end.
  template <typename Pattern>
  static Vector shuffle(Vector a, Vector b) {
    return shuffle<Pattern>(a, b, std::make_integer_sequence<int, Count>());
  }

  template <typename Pattern, int... Lane>
  static Vector shuffle(Vector a, Vector b, std::integer_sequence<int, Lane...> /*lanes*/) {
    return __builtin_shufflevector(a, b, Pattern::source(Lane)...);
  }

  // The even or the odd blocks of both vectors, by turns.
  template <int Block, int Odd>
  struct Alternate {
    static constexpr int source(int i) {
      return ((i / Block % 2) * Count) + (((i / Block / 2 * 2) + Odd) * Block) + (i % Block);
    }
  };

  // Shuffles within 16 bytes are the cheap ones.
  static constexpr int kNear = 16 / sizeof(T);

  // The real or the imaginary parts of two vectors of complex numbers, in some fixed order.
  template <int Part>
  struct Split {
    static constexpr int source(int i) {
      return ((i % kNear / (kNear / 2)) * Count) + (i / kNear * kNear) + (i % (kNear / 2) * 2) + Part;
    }
  };

  // Undoes Split, giving the first or the second vector.
  template <int Second>
  struct Join {
    static constexpr int source(int i) {
      return ((i % 2) * Count) + (i / kNear * kNear) + (Second * kNear / 2) + (i % kNear / 2);
    }
  };

  // Transposes Count / 2 vectors of as many complex numbers.
  template <int Block = 2>
  static void transpose_pairs(Vector* rows) {
    if constexpr (Block < Count) {
      for (int i = 0; i < Count / 2; ++i) {
        if (i / (Block / 2) % 2 != 0) continue;
        const Vector a = rows[i];
        const Vector b = rows[i + (Block / 2)];
        rows[i] = shuffle<Alternate<Block, 0>>(a, b);
        rows[i + (Block / 2)] = shuffle<Alternate<Block, 1>>(a, b);
      }
      transpose_pairs<2 * Block>(rows);
    }
  }
};

}  // namespace
}  // namespace steppe::library
