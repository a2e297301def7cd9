#include <cmath>
#include <numbers>

#include "reference/indexing.h"
#include "reference/whole_tensor_ops.h"

namespace steppe::reference {
namespace {

using Wide = long double;
using Number = std::complex<Wide>;
using Numbers = std::vector<Number>;

// The sum of x[j] * root^(j * k) for each k, given the powers of a root of unity whose order x.size() divides. The
// terms are grouped by j modulo a factor of the length, since each group is a shorter such sum.
Numbers transform(const Numbers& x, const Numbers& powers) {
  const size_t length = x.size();
  if (length == 1) return x;
  size_t factor = 2;
  while (length % factor != 0) ++factor;
  const size_t shorter = length / factor;
  Numbers sums(length);
  Numbers group(shorter);
  for (size_t first = 0; first < factor; ++first) {
    for (size_t j = 0; j < shorter; ++j) group[j] = x[first + (j * factor)];
    const Numbers partial = transform(group, powers);
    for (size_t k = 0; k < length; ++k)
      sums[k] += partial[k % shorter] * powers[first * k % length * (powers.size() / length)];
  }
  return sums;
}

class AxisTransform {
 public:
  AxisTransform(int64_t length, bool inverse, ElementType part) : scale_(inverse ? 1 / static_cast<Wide>(length) : 1) {
    // A fast transform rounds a few times in each of its stages, and Bluestein's makes three longer transforms.
    constexpr Wide kUlpsPerStage = 4;
    const auto count = static_cast<Wide>(length);
    error_ = kUlpsPerStage * (std::log2(count) + 1) * format_of(part).epsilon();
    error_of_largest_ = error_ * format_of(part).largest();
    for (int64_t j = 0; j < length; ++j) {
      powers_.push_back(
          std::polar<Wide>(1, (inverse ? 2 : -2) * std::numbers::pi_v<Wide> * static_cast<Wide>(j) / count));
    }
  }

  std::vector<Disc> operator()(const std::vector<Disc>& line) const {
    Numbers centers;
    Wide radius = 0;
    for (const Disc& disc : line) {
      centers.push_back(disc.center);
      radius += disc.radius + (error_ * (std::abs(disc.center) + disc.radius));
    }
    // Whether a partial sum overflows depends on the order. The radius follows the sum of all axes' magnitudes.
    if (radius >= error_of_largest_) radius = std::numeric_limits<Wide>::infinity();
    std::vector<Disc> results;
    for (const Number& sum : transform(centers, powers_)) results.push_back({sum * scale_, radius * scale_});
    return results;
  }

 private:
  Wide scale_;
  Wide error_;
  Wide error_of_largest_;
  Numbers powers_;
};

// The spectrum of a real signal is symmetric, and its elements that are their own mirror images are real.
void complete_spectrum(std::vector<Disc>& line, size_t length) {
  for (size_t k = line.size(); k < length; ++k)
    line.push_back({std::conj(line[length - k].center), line[length - k].radius});
  line[0].center.imag(0);
  if (length % 2 == 0) line[length / 2].center.imag(0);
}

}  // namespace

Estimates fft(const stablehlo::Op& op, const PartBounds& operand, const TensorType& result) {
  const std::string& kind = op.text("fft_type");
  const std::vector<int64_t>& lengths = op.integers("fft_length");
  std::vector<Disc> discs = discs_of(operand);
  Shape shape = operand.type.shape;
  // The last axis comes last, since only it changes its size.
  for (size_t i = 0; i < lengths.size(); ++i) {
    const auto axis = static_cast<int64_t>(shape.size() - lengths.size() + i);
    const AxisTransform transform_line(lengths[i], kind.starts_with('I'), part_type(result.element));
    Shape next = shape;
    next[axis] = result.shape[axis];
    std::vector<Disc> transformed(TensorType{.shape = next}.element_count());
    const std::vector<int64_t> others = other_dimensions(shape, {axis});
    const std::vector<int64_t> sources = positions_along(shape, others);
    const std::vector<int64_t> targets = positions_along(next, others);
    const std::vector<int64_t> source_steps = positions_along(shape, {axis});
    const std::vector<int64_t> target_steps = positions_along(next, {axis});
    for (size_t n = 0; n < sources.size(); ++n) {
      std::vector<Disc> line;
      line.reserve(lengths[i]);
      for (const int64_t step : source_steps) line.push_back(discs[sources[n] + step]);
      if (kind == "IRFFT" && i + 1 == lengths.size()) complete_spectrum(line, lengths[i]);
      line = transform_line(line);
      for (size_t k = 0; k < target_steps.size(); ++k) transformed[targets[n] + target_steps[k]] = line[k];
    }
    discs = std::move(transformed);
    shape = next;
  }
  return estimates_of(result.element, discs);
}

}  // namespace steppe::reference
