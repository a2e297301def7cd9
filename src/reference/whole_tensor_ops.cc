#include "reference/whole_tensor_ops.h"

#include <algorithm>
#include <cmath>

#include "reference/parts.h"

namespace steppe::reference {
namespace {

// Little-endian: the first piece holds the lowest bits.
Estimates bitcast(const PartBounds& operand, const TensorType& result) {
  const ElementType from = part_type(operand.type.element);
  const ElementType to = part_type(result.element);
  const int from_width = bit_width(from);
  const int to_width = bit_width(to);
  const int piece = std::min(from_width, to_width);
  Estimates estimates(result.element_count() * part_count(result.element));
  for (int64_t i = 0; i < std::ssize(estimates); ++i) {
    uint64_t bits = 0;
    bool known = true;
    for (int done = 0; done < to_width; done += piece) {
      const int64_t place = (i * to_width) + done;
      const Interval& source = operand.elements[place / from_width];
      const Interval stored = source.is_nan() ? source : rounded(from, source);
      known = known && stored.is_point();
      bits |= ((encode(from, stored.low) >> (place % from_width)) & (~uint64_t{0} >> (64 - piece))) << done;
    }
    const Scalar value = decode(to, bits);
    estimates[i] = {value, known ? Interval::point(to, value) : Interval::anything(to)};
  }
  return estimates;
}

}  // namespace

bool is_whole_tensor_op(const stablehlo::Op& op) {
  return op.name == "bitcast_convert" || op.name == "fft" || op.name == "cholesky" || op.name == "triangular_solve" ||
         op.name == "rng" || op.name == "rng_bit_generator";
}

std::vector<Estimates> estimate_results(const stablehlo::Op& op, std::span<const PartBounds> operands,
                                        const TensorType& result) {
  if (op.name == "rng_bit_generator") return rng_bit_generator(op, operands[0], result);
  if (result.element_count() == 0) return {Estimates()};
  if (op.name == "bitcast_convert") return {bitcast(operands[0], result)};
  if (op.name == "fft") return {fft(op, operands[0], result)};
  if (op.name == "cholesky") return {cholesky(op, operands[0])};
  if (op.name == "triangular_solve") return {triangular_solve(op, operands[0], operands[1])};
  return {rng(op, operands[0].elements[0], operands[1].elements[0], result)};
}

std::vector<Disc> discs_of(const PartBounds& tensor) {
  const size_t count = part_count(tensor.type.element);
  std::vector<Disc> discs(tensor.elements.size() / count);
  for (size_t i = 0; i < tensor.elements.size(); ++i) {
    const Interval& part = tensor.elements[i];
    const long double low = part.low.as_real();
    const long double high = part.high.as_real();
    Disc& disc = discs[i / count];
    i % count == 0 ? disc.center.real((low + high) / 2) : disc.center.imag((low + high) / 2);
    disc.radius += part.is_finite() ? (high - low) / 2 : kInfinity;
  }
  return discs;
}

Estimates estimates_of(ElementType type, std::span<const Disc> discs) {
  const ElementType part = part_type(type);
  const BinaryFormat format = format_of(working_type(part));
  Estimates estimates;
  for (const Disc& disc : discs) {
    const bool is_known = std::abs(disc.center) + disc.radius < format.largest();
    const long double radius = disc.radius + format.smallest_normal();
    for (int k = 0; k < part_count(type); ++k) {
      const long double center = k == 0 ? disc.center.real() : disc.center.imag();
      estimates.push_back(
          {Scalar::real(round_to(part, center)), is_known ? around(part, center, radius) : Interval::anything(part)});
    }
  }
  return estimates;
}

}  // namespace steppe::reference
