// Threefry and Philox are from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3". Which counter gives
// which element is XLA's choice.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numbers>

#include "base/arithmetic.h"
#include "reference/random_arguments.h"
#include "reference/whole_tensor_ops.h"

namespace steppe::reference {
namespace {

using std::uint32_t;
using Words = std::vector<uint64_t>;

uint32_t low_half(uint64_t word) { return static_cast<uint32_t>(word); }
uint32_t high_half(uint64_t word) { return static_cast<uint32_t>(word >> 32U); }
uint64_t joined(uint32_t low, uint32_t high) { return low | (uint64_t{high} << 32U); }

uint64_t threefry(uint64_t key, uint64_t counter) {
  constexpr std::array kRotations = {13, 15, 26, 6, 17, 29, 16, 24};
  constexpr uint32_t kParity = 0x1BD11BDA;
  const std::array keys = {low_half(key), high_half(key), low_half(key) ^ high_half(key) ^ kParity};
  uint32_t x = low_half(counter) + keys[0];
  uint32_t y = high_half(counter) + keys[1];
  for (uint32_t round = 1; round <= 20; ++round) {
    x += y;
    y = std::rotl(y, kRotations[(round - 1) % 8]) ^ x;
    if (round % 4 != 0) continue;
    x += keys[round / 4 % 3];
    y += keys[((round / 4) + 1) % 3] + (round / 4);
  }
  return joined(x, y);
}

std::array<uint32_t, 4> philox(uint64_t key, uint64_t low, uint64_t high) {
  std::array x = {low_half(low), high_half(low), low_half(high), high_half(high)};
  for (uint32_t round = 0; round < 10; ++round) {
    const uint64_t first = uint64_t{0xD2511F53} * x[0];
    const uint64_t second = uint64_t{0xCD9E8D57} * x[2];
    x = {high_half(second) ^ x[1] ^ (low_half(key) + (round * 0x9E3779B9U)), low_half(second),
         high_half(first) ^ x[3] ^ (high_half(key) + (round * 0xBB67AE85U)), low_half(first)};
  }
  return x;
}

// Narrower elements come in pairs along the first axis of even size, or else along the longest.
Words threefry_bits(Words& state, const TensorType& type) {
  Words bits(type.element_count());
  if (bit_width(type.element) == 64 || type.shape.empty() || bits.empty()) {
    for (uint64_t& word : bits) word = threefry(state[0], state[1]++);
    return bits;
  }
  auto paired = std::ranges::find_if(type.shape, [](int64_t size) { return size % 2 == 0; });
  if (paired == type.shape.end()) paired = std::ranges::max_element(type.shape);
  const int64_t size = *paired;
  const int64_t inner = TensorType{.shape = {paired + 1, type.shape.end()}}.element_count();
  const int64_t pairs = ceil_div(size, 2);
  for (int64_t i = 0; i < std::ssize(bits); ++i) {
    const int64_t along = i / inner % size;
    const int64_t counter = (((i / inner / size * pairs) + (along / 2)) * inner) + (i % inner);
    bits[i] = threefry(state[0], state[1] + counter) >> (along % 2 * 32);
  }
  state[1] += std::ssize(bits) / size * pairs;
  return bits;
}

// The counter has 128 bits. In a state of two words, the key is also its upper half.
Words philox_bits(Words& state, const TensorType& type) {
  const size_t count = type.element_count();
  uint64_t high = state.size() == 3 ? state[2] : state[0];
  Words bits;
  while (bits.size() < count) {
    const auto x = philox(state[0], state[1], high);
    if (++state[1] == 0) ++high;
    if (bit_width(type.element) == 64) {
      bits.insert(bits.end(), {joined(x[0], x[1]), joined(x[2], x[3])});
    } else {
      bits.insert(bits.end(), x.begin(), x.end());
    }
  }
  if (state.size() == 3) state[2] = high;
  bits.resize(count);
  return bits;
}

}  // namespace

std::vector<Estimates> rng_bit_generator(const stablehlo::Op& op, const PartBounds& state, const TensorType& output) {
  const bool known = std::ranges::all_of(state.elements, &Interval::is_point);
  const auto estimates = [&](ElementType type, const Words& words) {
    Estimates result;
    for (const uint64_t word : words) {
      const Scalar value = decode(type, word);
      result.push_back({value, known ? Interval::point(type, value) : Interval::anything(type)});
    }
    return result;
  };
  Words words;
  for (const Interval& word : state.elements) words.push_back(word.low.as_unsigned());
  const Words bits =
      op.text("rng_algorithm") == "THREE_FRY" ? threefry_bits(words, output) : philox_bits(words, output);
  return {estimates(ElementType::kUInt64, words), estimates(output.element, bits)};
}

Estimates rng(const stablehlo::Op& op, const Interval& a, const Interval& b, const TensorType& result) {
  const ElementType type = result.element;
  const bool is_uniform = op.text("rng_distribution") == "UNIFORM";
  const long double first = numeric_value(type, a.low);
  const long double second = numeric_value(type, b.low);
  const bool has_range =
      is_uniform && numeric_value(type, a.high) < second && (!is_float(type) || (a.is_finite() && b.is_finite()));
  const Interval bounds = has_range ? hull(type, a, b) : Interval::anything(type);
  const Array normal = random_arguments({{ElementType::kFloat64, result.shape}}, op.location.line)[0];
  Estimates estimates;
  for (int64_t i = 0; i < result.element_count(); ++i) {
    const long double draw = load(ElementType::kFloat64, normal.data(), i).as_real();
    const long double offset =
        has_range ? (second - first) * std::erfc(draw / std::numbers::sqrt2_v<long double>) / 2 : 0;
    Scalar value = Scalar::integer(type, a.low.as_unsigned() + (is_float(type) ? 0 : static_cast<uint64_t>(offset)));
    if (is_float(type)) value = Scalar::real(round_to(type, first + (is_uniform ? offset : second * draw)));
    estimates.push_back({is_uniform && (value == b.low || offset == 0) ? a.low : value, bounds});
  }
  return estimates;
}

}  // namespace steppe::reference
