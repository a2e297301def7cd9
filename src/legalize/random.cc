// The two generators of Salmon and others, "Parallel random numbers: as easy as 1, 2, 3". Counters, states and the
// order of the output are those of XLA's CPU backend, so the bits are the same.
#include <algorithm>
#include <array>
#include <numbers>

#include "base/arithmetic.h"
#include "legalize/elementwise.h"
#include "legalize/expansions.h"

namespace steppe::legalize {
namespace {

using enum ElementType;

Value low_half(Value x) { return convert(x, kUInt32); }
Value high_half(Value x) { return convert(x >> 32, kUInt32); }
Value joined(Value low, Value high) { return convert(low, kUInt64) | (convert(high, kUInt64) << 32); }

// Threefry 2x32, in 20 rounds.
Values threefry_block(Value key, Value counter) {
  constexpr std::array kRotations = {13, 15, 26, 6, 17, 29, 16, 24};
  constexpr uint64_t kParity = 0x1bd11bda;
  const std::array keys = {low_half(key), high_half(key), low_half(key) ^ high_half(key) ^ kParity};
  Value a = low_half(counter) + keys[0];
  Value b = high_half(counter) + keys[1];
  for (int round = 1; round <= 20; ++round) {
    const int rotation = kRotations[(round - 1) % kRotations.size()];
    a = a + b;
    b = a ^ ((b << rotation) | (b >> (32 - rotation)));
    if (round % 4 != 0) continue;
    const int injection = round / 4;
    a = a + keys[injection % 3];
    b = b + (keys[(injection + 1) % 3] + injection);
  }
  return {a, b};
}

// Philox 4x32, in 10 rounds.
Values philox_block(Value key, Value low, Value high) {
  constexpr std::array<uint64_t, 2> kMultipliers = {0xd2511f53, 0xcd9e8d57};
  constexpr std::array<uint64_t, 2> kKeySteps = {0x9e3779b9, 0xbb67ae85};
  Values x = {low_half(low), high_half(low), low_half(high), high_half(high)};
  for (uint64_t round = 0; round < 10; ++round) {
    const Value first = convert(x[0], kUInt64) * kMultipliers[0];
    const Value second = convert(x[2], kUInt64) * kMultipliers[1];
    x = {high_half(second) ^ x[1] ^ (low_half(key) + (round * kKeySteps[0])), low_half(second),
         high_half(first) ^ x[3] ^ (high_half(key) + (round * kKeySteps[1])), low_half(first)};
  }
  return x;
}

// Neighbours along this axis come from one block: the first axis of even size, or else the longest.
size_t paired_axis(const Integers& shape) {
  const auto even = std::ranges::find_if(shape, [](int64_t size) { return size % 2 == 0; });
  return (even != shape.end() ? even : std::ranges::max_element(shape)) - shape.begin();
}

// These give words of `type`, uint32 or uint64, and advance the state, whose first element is the key.
Value threefry(Values& state, const TensorType& type) {
  Builder& builder = *state[0].builder;
  const auto blocks = [&](const TensorType& counters) {
    const Value counter = positions(builder, counters) + state[1];
    state[1] = state[1] + counters.element_count();
    return threefry_block(state[0], counter);
  };
  if (type.element == kUInt64) {
    const Values halves = blocks(type);
    return joined(halves[0], halves[1]);
  }
  if (type.shape.empty()) return blocks({kUInt64, {}})[0];
  const size_t axis = paired_axis(type.shape);
  Integers shape = type.shape;
  shape[axis] = ceil_div(shape[axis], 2);
  const Value both = stack(blocks({kUInt64, shape}), static_cast<int64_t>(axis) + 1);
  shape[axis] *= 2;
  return crop(reshape(both, shape), type.shape);
}

Value philox(Values& state, const TensorType& type) {
  // In a state of two, the key is also the high half of the counter.
  const Value low = state[1];
  const Value high = state[state.size() == 2 ? 0 : 2];
  const auto counter_after = [&](Value steps) {
    const Value sum = low + steps;
    return Values{sum, high + convert(sum < low, kUInt64)};
  };
  Builder& builder = *low.builder;
  const int64_t words_in_block = 16 / size_of(type.element);
  const int64_t blocks = ceil_div(type.element_count(), words_in_block);
  const Values counter = counter_after(builder.iota({kUInt64, {blocks}}, 0));
  Values words = philox_block(state[0], counter[0], counter[1]);
  if (type.element == kUInt64) words = {joined(words[0], words[1]), joined(words[2], words[3])};
  std::copy_n(counter_after(builder.constant_bits(kUInt64, blocks)).begin(), state.size() - 1, state.begin() + 1);
  return reshape(crop(reshape(stack(words), {blocks * words_in_block}), {type.element_count()}), type.shape);
}

// Evenly spaced from 0 up to, but not at, 1.
Value fraction(Value word) { return convert(word >> 11, kFloat64) * 0x1p-53; }

}  // namespace

Values expand_rng_bit_generator(const Site& site) {
  const TensorType& output = site.results[1];
  const int width = bit_width(output.element);
  const TensorType words{width == 64 ? kUInt64 : kUInt32, output.shape};
  Values state = unstack(site.operands[0]);
  const Value bits = site.op.text("rng_algorithm") == "THREE_FRY" ? threefry(state, words) : philox(state, words);
  const Value narrow = convert(bits, unsigned_type(width));
  return {stack(state), is_native(output.element) ? bitcast(narrow, output.element) : reinterpret(narrow, output)};
}

Values expand_rng(const Site& site) {
  const TensorType& type = site.results[0];
  const Value key = site.builder.add("custom_call", {kUInt64, {}}, {},
                                     {{"call_target_name", std::string("steppe_next_seed")},
                                      {"has_side_effect", int64_t{1}},
                                      {"backend_config", std::string()}});
  Values state = {key, site.builder.number(kUInt64, 0)};
  const auto draw = [&] { return threefry(state, {kUInt64, type.shape}); };
  if (!is_float(type.element)) {
    const Value low = convert(site.operands[0], kUInt64);
    return {convert(low + binary("remainder", draw(), convert(site.operands[1], kUInt64) - low), type.element)};
  }
  const Value a = convert(site.operands[0], kFloat64);
  const Value b = convert(site.operands[1], kFloat64);
  const Value u = fraction(draw());
  if (site.op.text("rng_distribution") == "UNIFORM") {
    // Rounding may reach the upper end, which is excluded.
    const Value x = convert(maximum(a, (a * (1 - u)) + (b * u)), type.element);
    return {select(x < site.operands[1], x, site.operands[0])};
  }
  // The transform of Box and Muller.
  const Value radius = sqrt(unary("log", 1 - u) * -2);
  const Value angle = fraction(draw()) * (2 * std::numbers::pi);
  return {convert(a + (b * radius * unary("cosine", angle)), type.element)};
}

}  // namespace steppe::legalize
