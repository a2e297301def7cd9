// The forward Fourier transform in place, with one line in each lane.
#pragma once

#include "library/vector/kernels.h"
#include "library/vector/lanes.h"

namespace steppe::library {
namespace {

template <typename T, int Count>
struct Butterflies {
  using Vector = Lanes<T, Count>::Vector;
  using Step = FourierStep<T>;

  struct Complex {
    Vector re, im;

    Complex operator+(const Complex& other) const { return {re + other.re, im + other.im}; }
    Complex operator-(const Complex& other) const { return {re - other.re, im - other.im}; }
    Complex operator*(T factor) const { return {re * factor, im * factor}; }
    Complex times(const T* factor) const {
      return {(re * factor[0]) - (im * factor[1]), (re * factor[1]) + (im * factor[0])};
    }
    Complex times_minus_i() const { return {im, -re}; }
  };

  static void two(Complex& a, Complex& b) {
    const Complex sum = a + b;
    b = a - b;
    a = sum;
  }

  static void four(Complex& a, Complex& b, Complex& c, Complex& d) {
    two(a, c);
    two(b, d);
    const Complex even = b;
    const Complex odd = d.times_minus_i();
    b = c + odd;
    d = c - odd;
    c = a - even;
    a = a + even;
  }

  static void eight(Complex* x) {
    constexpr T kRootHalf = static_cast<T>(0.70710678118654752440);
    Complex even[4] = {x[0], x[2], x[4], x[6]};
    Complex odd[4] = {x[1], x[3], x[5], x[7]};
    four(even[0], even[1], even[2], even[3]);
    four(odd[0], odd[1], odd[2], odd[3]);
    odd[1] = (odd[1] + odd[1].times_minus_i()) * kRootHalf;
    odd[2] = odd[2].times_minus_i();
    odd[3] = (odd[3].times_minus_i() - odd[3]) * kRootHalf;
    for (int k = 0; k < 4; ++k) {
      x[k] = even[k] + odd[k];
      x[k + 4] = even[k] - odd[k];
    }
  }

  // Frequencies k and radix - k share their products.
  template <int Capacity>
  [[gnu::always_inline]] static void odd_radix(Complex* x, int radix, const T* roots) {
    Complex sums[Capacity / 2];
    Complex differences[Capacity / 2];
    const Complex first = x[0];
    for (int j = 0; j < radix / 2; ++j) {
      sums[j] = x[j + 1] + x[radix - 1 - j];
      differences[j] = x[j + 1] - x[radix - 1 - j];
      x[0] = x[0] + sums[j];
    }
    for (int k = 1; k <= radix / 2; ++k) {
      Complex cosines = first + (sums[0] * roots[2 * k]);
      Complex sines = differences[0] * roots[(2 * k) + 1];
      for (int j = 1, turn = k; j < radix / 2; ++j) {
        turn += turn + k < radix ? k : k - radix;
        cosines = cosines + (sums[j] * roots[2 * turn]);
        sines = sines + (differences[j] * roots[(2 * turn) + 1]);
      }
      x[k] = cosines - sines.times_minus_i();
      x[radix - k] = cosines + sines.times_minus_i();
    }
  }

  // A Radix of kMaxRadix stands for any odd one.
  template <int Radix, bool Twiddled>
  static void pass(Complex* data, std::int64_t length, const Step step) {
    const int radix = Radix == kMaxRadix ? step.radix : Radix;
    const std::int64_t span = Twiddled ? step.span : 1;
    Complex x[Radix] = {};
    for (Complex* block = data; block < data + length; block += radix * span) {
      for (std::int64_t j = 0; j < span; ++j) {
        for (int r = 0; r < radix; ++r) x[r] = block[j + (r * span)];
        if constexpr (Radix == 2) two(x[0], x[1]);
        if constexpr (Radix == 4) four(x[0], x[1], x[2], x[3]);
        if constexpr (Radix == 8) eight(x);
        if constexpr (Radix % 2 == 1) odd_radix<Radix>(x, radix, step.roots);
        block[j] = x[0];
        for (int r = 1; r < radix; ++r) {
          block[j + (r * span)] = Twiddled ? x[r].times(step.twiddles + (2 * ((j * (radix - 1)) + r - 1))) : x[r];
        }
      }
    }
  }

  // Radices of 2 and 8 come only last.
  template <bool Twiddled>
  static void any_pass(Complex* data, std::int64_t length, const Step& step) {
    switch (step.radix) {
      case 1: return;
      case 2: return pass<2, false>(data, length, step);
      case 3: return pass<3, Twiddled>(data, length, step);
      case 4: return pass<4, Twiddled>(data, length, step);
      case 5: return pass<5, Twiddled>(data, length, step);
      case 8: return pass<8, false>(data, length, step);
      default: return pass<kMaxRadix, Twiddled>(data, length, step);
    }
  }

  // Depth first, until a block fits the first-level cache.
  static void run(Complex* data, const Step* step) {
    constexpr std::int64_t kCachedLength = (16 << 10) / sizeof(Complex);
    const std::int64_t length = step->radix * step->span;
    if (length > kCachedLength && step->span > 1) {
      any_pass<true>(data, length, *step);
      for (int r = 0; r < step->radix; ++r) run(data + (r * step->span), step + 1);
      return;
    }
    for (; step->span > 1; ++step) any_pass<true>(data, length, *step);
    any_pass<false>(data, length, *step);
  }
};

}  // namespace
}  // namespace steppe::library
