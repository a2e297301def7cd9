#include "library/complex_transform.h"

#include <algorithm>
#include <array>
#include <bit>
#include <numbers>

#include "base/arithmetic.h"
#include "library/parallel.h"

namespace steppe::library {
namespace {

using std::int64_t;

// A group's lines should stay in the second-level cache.
constexpr int64_t kMaxGroupBytes = 512 << 10;
// Elements that are worth a claim of their own.
constexpr int64_t kRangeElements = 8192;

template <typename T>
const T* parts(const std::complex<T>* numbers) {
  return reinterpret_cast<const T*>(numbers);
}
template <typename T>
T* parts(std::complex<T>* numbers) {
  return reinterpret_cast<T*>(numbers);
}

// Empty if a prime factor is too large.
std::vector<int> radices_of(int64_t length) {
  std::vector<int> radices;
  for (int radix = 3; radix <= kMaxRadix; radix += 2) {
    for (; length % radix == 0; length /= radix) radices.push_back(radix);
  }
  for (; length % 4 == 0 && length != 8; length /= 4) radices.push_back(4);
  if (length != 1 && length != 2 && length != 8) return {};
  if (length != 1 || radices.empty()) radices.push_back(static_cast<int>(length));
  return radices;
}

// Where the lines of an array start, by three indices, and the step between their elements.
struct Steps {
  std::array<int64_t, 3> line;
  int64_t element;
};

// Transforms lines a group at a time.
template <typename T>
class Direct {
 public:
  Direct(int64_t length, const FourierKernels<T>& kernels) : length_(length), kernels_(kernels), places_{0} {
    const UnitRoots roots(length);
    const std::vector<int> radices = radices_of(length);
    // Never moved, as the steps point into it.
    factors_.reserve(length + (radices.size() * kMaxRadix));
    int64_t span = length;
    for (const int radix : radices) {
      const int64_t blocks = length / span;
      span /= radix;
      FourierStep<T>& step = steps_.emplace_back(FourierStep<T>{.radix = radix, .span = span});
      step.twiddles = parts(factors_.data() + factors_.size());
      for (int64_t j = 0; j < span; ++j) {
        for (int r = 1; r < radix; ++r) factors_.emplace_back(roots[j * r * blocks]);
      }
      step.roots = parts(factors_.data() + factors_.size());
      for (int r = 0; r < radix; ++r) factors_.emplace_back(roots[r * (length / radix)]);
      for (int64_t k = blocks; k < blocks * radix; ++k) places_.push_back(places_[k - blocks] + span);
    }
  }
  Direct(const Direct&) = delete;
  Direct& operator=(const Direct&) = delete;
  ~Direct() = default;

  void run(const Lines<T>& lines, int threads) const {
    run(lines, 1, {{lines.in_pitch, 0, 1}, lines.inner}, {{lines.out_pitch, 0, 1}, lines.inner}, threads);
  }

  // The lines' indices run over [outer, middle, inner].
  void run(const Lines<T>& lines, int64_t middle, const Steps& in, const Steps& out, int threads) const {
    const int lanes = kernels_.lanes;
    const int64_t grain = lanes * ceil_div(kRangeElements, lanes * length_);
    share_ranges(lines.outer * middle * lines.inner, grain, threads, [&](const NextRange& next) {
      const auto scratch = allocate<T>(2 * length_ * lanes);
      FourierGroup<T> group{.in_step = in.element,
                            .out_step = out.element,
                            .length = length_,
                            .steps = steps_.data(),
                            .places = places_.data(),
                            .inverse = lines.inverse,
                            .scale = lines.scale};
      for (int64_t line = 0, end = 0; next(line, end);) {
        std::array<int64_t, 3> at = {line / lines.inner / middle, line / lines.inner % middle, line % lines.inner};
        const auto start = [&](const Steps& steps) {
          return (at[0] * steps.line[0]) + (at[1] * steps.line[1]) + (at[2] * steps.line[2]);
        };
        while (line < end) {
          for (int lane = 0; lane < lanes; ++lane) {
            group.in[lane] = parts(lines.in + start(in));
            group.out[lane] = parts(lines.out + start(out));
            // Spare lanes repeat the last line.
            if (++line >= end || ++at[2] < lines.inner) continue;
            at = at[1] + 1 < middle ? std::array<int64_t, 3>{at[0], at[1] + 1, 0} : std::array<int64_t, 3>{at[0] + 1};
          }
          kernels_.transform(group, scratch.get());
        }
      }
    });
  }

 private:
  int64_t length_;
  FourierKernels<T> kernels_;
  std::vector<std::complex<T>> factors_;
  std::vector<FourierStep<T>> steps_;
  std::vector<int64_t> places_;
};

// out[o, j, i] = in[o, j, i] * factors[j]
template <typename T>
void multiply_lines(const Lines<T>& lines, const std::vector<std::complex<T>>& factors,
                    const FourierKernels<T>& kernels, int threads) {
  const int64_t length = std::ssize(factors);
  for_ranges(lines.outer * length, ceil_div(kRangeElements, lines.inner), threads, [&](int64_t at, int64_t end) {
    while (at < end) {
      const int64_t first = at % length;
      const int64_t count = std::min(length - first, end - at);
      const std::complex<T>* in = lines.in + (at / length * lines.in_pitch) + (first * lines.inner);
      std::complex<T>* out = lines.out + (at / length * lines.out_pitch) + (first * lines.inner);
      at += count;
      if (lines.inner == 1) {
        kernels.multiply(parts(in), parts(&factors[first]), parts(out), count);
        continue;
      }
      for (int64_t j = 0; j < count; ++j) {
        const T re = factors[first + j].real();
        const T im = factors[first + j].imag();
        for (int64_t i = 0; i < lines.inner; ++i, ++in, ++out) {
          *out = {(in->real() * re) - (in->imag() * im), (in->real() * im) + (in->imag() * re)};
        }
      }
    }
  });
}

template <typename T>
std::vector<std::complex<T>> conjugates(std::vector<std::complex<T>> numbers) {
  for (std::complex<T>& number : numbers) number = std::conj(number);
  return numbers;
}

// Takes a line as a matrix, and transforms its columns and then its rows. So one line fills the lanes and the threads.
template <typename T>
class Split {
 public:
  Split(int64_t rows, int64_t columns, const FourierKernels<T>& kernels)
      : rows_(rows), columns_(columns), kernels_(kernels), down_(rows, kernels), across_(columns, kernels) {
    const UnitRoots roots(rows * columns);
    twiddles_[0].reserve(rows * columns);
    for (int64_t k = 0; k < rows; ++k) {
      for (int64_t j = 0; j < columns; ++j) twiddles_[0].emplace_back(roots[k * j]);
    }
    twiddles_[1] = conjugates(twiddles_[0]);
  }

  void run(const Lines<T>& lines, int threads) const {
    const auto [in, in_pitch, out, out_pitch, outer, inner, inverse, scale] = lines;
    const int64_t pitch = rows_ * columns_ * inner;
    const auto buffer = allocate<std::complex<T>>(outer * pitch);
    std::complex<T>* half_done = buffer.get();
    down_.run({in, in_pitch, half_done, pitch, outer, columns_ * inner, inverse}, threads);
    multiply_lines({half_done, pitch, half_done, pitch, outer, inner}, twiddles_[inverse], kernels_, threads);
    across_.run({half_done, pitch, out, out_pitch, outer, inner, inverse, scale}, rows_,
                {{pitch, columns_ * inner, 1}, inner}, {{out_pitch, inner, 1}, rows_ * inner}, threads);
  }

 private:
  int64_t rows_, columns_;
  FourierKernels<T> kernels_;
  Direct<T> down_, across_;
  std::array<std::vector<std::complex<T>>, 2> twiddles_;  // forward and inverse
};

// The least multiple of 16 from `least` on whose other factors are 2, 3 and 5.
int64_t smooth_length(int64_t least) {
  int64_t best = 16 * least;
  for (int64_t fives = 16; fives < best; fives *= 5) {
    for (int64_t threes = fives; threes < best; threes *= 3) {
      int64_t length = threes;
      while (length < least) length *= 2;
      best = std::min(best, length);
    }
  }
  return best;
}

// Bluestein's method: a transform of any length is a convolution with a chirp, between two products with it.
template <typename T>
class Chirp {
 public:
  Chirp(int64_t length, int64_t lines, const FourierKernels<T>& kernels)
      : length_(length),
        padded_(smooth_length((2 * length) - 1)),
        kernels_(kernels),
        transform_(plan_transform(padded_, lines, kernels)) {
    const UnitRoots roots(2 * length);
    std::vector<std::complex<T>> filter(padded_);
    for (int64_t j = 0, square = 0; j < length; square = (square + (2 * j) + 1) % (2 * length), ++j) {
      filter[j] = filter[(padded_ - j) % padded_] = std::conj(chirps_[0].emplace_back(roots[square]));
    }
    transform_({.in = filter.data(), .out = filter.data(), .scale = T{1} / static_cast<T>(padded_)}, 1);
    chirps_[1] = conjugates(chirps_[0]);
    // The filter is even, so conjugating it conjugates its spectrum.
    spectra_ = {filter, conjugates(filter)};
  }

  void run(const Lines<T>& lines, int threads) const {
    const auto [in, in_pitch, out, out_pitch, outer, inner, inverse, scale] = lines;
    const int64_t pitch = padded_ * inner;
    const auto buffer = allocate<std::complex<T>>(outer * pitch);
    std::complex<T>* work = buffer.get();
    multiply_lines({in, in_pitch, work, pitch, outer, inner}, chirps_[inverse], kernels_, threads);
    for (int64_t o = 0; o < outer; ++o) std::fill(work + (o * pitch) + (length_ * inner), work + ((o + 1) * pitch), 0);
    transform_({work, pitch, work, pitch, outer, inner}, threads);
    multiply_lines({work, pitch, work, pitch, outer, inner}, spectra_[inverse], kernels_, threads);
    transform_({work, pitch, work, pitch, outer, inner, true, scale}, threads);
    multiply_lines({work, pitch, out, out_pitch, outer, inner}, chirps_[inverse], kernels_, threads);
  }

 private:
  int64_t length_, padded_;
  FourierKernels<T> kernels_;
  ComplexTransform<T> transform_;
  std::array<std::vector<std::complex<T>>, 2> chirps_, spectra_;  // forward and inverse
};

template <typename T, typename Method, typename... Arguments>
ComplexTransform<T> transform_by(const Arguments&... arguments) {
  return [method = std::make_shared<const Method>(arguments...)](const Lines<T>& lines, int threads) {
    method->run(lines, threads);
  };
}

}  // namespace

UnitRoots::UnitRoots(int64_t count) : fine_bits_(std::bit_width(static_cast<std::uint64_t>(count)) / 2) {
  const auto root = [&](int64_t k) { return std::polar(1.0L, -2 * std::numbers::pi_v<long double> * k / count); };
  const int64_t stride = int64_t{1} << fine_bits_;
  for (int64_t k = 0; k < stride; ++k) fine_.push_back(root(k));
  for (int64_t k = 0; k < count; k += stride) coarse_.push_back(root(k));
}

std::complex<long double> UnitRoots::operator[](int64_t k) const {
  const std::complex<long double> a = coarse_[k >> fine_bits_];
  const std::complex<long double> b = fine_[k & (fine_.size() - 1)];
  // What is this small is the rounding of pi at a right angle.
  const auto snap = [](long double part) { return std::abs(part) < 1e-17L ? 0 : part; };
  return {snap((a.real() * b.real()) - (a.imag() * b.imag())), snap((a.real() * b.imag()) + (a.imag() * b.real()))};
}

template <typename T>
ComplexTransform<T> plan_transform(int64_t length, int64_t lines, const FourierKernels<T>& kernels) {
  constexpr int64_t kShortestSplit = 128;
  if (radices_of(length).empty()) return transform_by<T, Chirp<T>>(length, lines, kernels);
  const bool leaves_lanes_idle = 2 * lines <= kernels.lanes && length >= kShortestSplit;
  if (!leaves_lanes_idle && length * kernels.lanes * 2 * int64_t{sizeof(T)} <= kMaxGroupBytes) {
    return transform_by<T, Direct<T>>(length, kernels);
  }
  auto rows = static_cast<int64_t>(std::sqrt(static_cast<double>(length)));
  while (length % rows != 0) --rows;
  return transform_by<T, Split<T>>(rows, length / rows, kernels);
}

template ComplexTransform<float> plan_transform(int64_t, int64_t, const FourierKernels<float>&);
template ComplexTransform<double> plan_transform(int64_t, int64_t, const FourierKernels<double>&);

}  // namespace steppe::library
