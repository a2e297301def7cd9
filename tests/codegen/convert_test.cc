#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "codegen/harness.h"

namespace steppe::codegen {
namespace {

using enum ElementType;
using kernel::Builder;

Exact expected(ElementType from, uint64_t bits, ElementType to) {
  const Exact value = value_of(from, bits);
  if (to == kBool) return value != 0 ? 1 : 0;
  if (is_float(to)) return round_to(to, value);
  if (!is_float(from)) return value_of(to, (value < 0 ? bits | ~all_bits(from) : bits) & all_bits(to));
  if (std::isnan(value)) return 0;
  const Exact lowest = value_of(to, identity_bits(ScalarOp::kMaximum, to));
  const Exact highest = value_of(to, identity_bits(ScalarOp::kMinimum, to));
  return std::clamp(std::trunc(value), lowest, highest) + 0;
}

// Values at and beside the ties of each narrower float and the ends of each integer type, where a second rounding or
// a wrong limit shows.
std::vector<uint64_t> delicate_bits(ElementType element) {
  std::vector<uint64_t> result;
  for (int exponent :
       {-150, -134, -133, -127, -25, -24, -20, -15, -14, 0, 7, 8, 15, 16, 25, 30, 31, 32, 55, 62, 63, 64, 127}) {
    for (double mantissa :
         {1.0, 1.5, 1 + 0x1p-8, 1 + 0x3p-8, 1 + 0x1p-11, 1 + 0x3p-11, 1 + 0x1p-24, 2 - 0x1p-8, 2 - 0x1p-11}) {
      const double value = std::ldexp(mantissa, exponent);
      if (is_integer(element) && (exponent < 0 || exponent > 63)) continue;
      const uint64_t bits = is_integer(element) ? static_cast<uint64_t>(value) : bits_of(element, value);
      for (uint64_t near : {bits - 1, bits, bits + 1}) {
        const uint64_t negated = is_integer(element) ? -near : near ^ ~(all_bits(element) >> 1U);
        result.insert(result.end(), {near & all_bits(element), negated & all_bits(element)});
      }
    }
  }
  return result;
}

void expect_conversions(const Column& in, const std::vector<ElementType>& targets, const std::vector<Shape>& shapes) {
  std::vector<Exact> wanted;
  for (ElementType to : targets) {
    for (uint64_t bits : in.bits) wanted.push_back(expected(in.element, bits, to));
  }
  for (Shape shape : shapes) {
    const std::vector<Column> out = map_columns(shape, {in}, [&](Builder& builder, const Values& x) {
      Values results;
      for (ElementType to : targets) results.push_back(builder.convert(x[0], to));
      return results;
    });
    for (size_t k = 0; k < targets.size(); ++k) {
      for (size_t i = 0; i < in.bits.size(); ++i) {
        ASSERT_PRED2(is_same, value_of(targets[k], out[k].bits[i]), wanted[(k * in.bits.size()) + i])
            << name_of(in.element) << " " << std::hex << in.bits[i] << std::dec << " to " << name_of(targets[k])
            << " on " << shape;
      }
    }
  }
}

TEST(Convert, EveryPairOfTypes) {
  for (ElementType from : all_element_types()) {
    Column in = sample_pairs(from, 2048)[1];
    if (size_of(from) >= 4) std::ranges::copy(delicate_bits(from), in.bits.begin() + 64);
    expect_conversions(in, all_element_types(), usual_shapes(size_of(from) < 4 ? kFloat32 : from));
  }
}

TEST(Convert, EveryNarrowFloat) {
  std::vector<Shape> shapes;
  for (kernel::Isa isa : host_isas()) shapes.push_back({isa, 8});
  for (ElementType from : {kFloat16, kBFloat16}) {
    Column in{from, std::vector<uint64_t>(size_t{1} << 16U)};
    std::iota(in.bits.begin(), in.bits.end(), 0);
    expect_conversions(in, {kFloat32, from == kFloat16 ? kBFloat16 : kFloat16}, shapes);
  }
}

TEST(Convert, UnusualLaneCounts) {
  for (ElementType from : {kFloat16, kFloat64}) {
    for (kernel::Isa isa : host_isas()) {
      expect_conversions(sample_pairs(from, 2048)[1], {kBool, kInt8, kFloat16, kBFloat16, kFloat32},
                         {{isa, 2}, {isa, 64}});
    }
  }
}

TEST(Convert, AnyNonZeroByteIsTrue) {
  Column in{kBool, std::vector<uint64_t>(256)};
  std::iota(in.bits.begin(), in.bits.end(), 0);
  for (Shape shape : usual_shapes(kBool)) {
    const std::vector<Column> out = map_columns(
        shape, {in}, [](Builder& builder, const Values& x) { return Values{x[0], builder.convert(x[0], kInt32)}; });
    for (size_t i = 0; i < in.bits.size(); ++i) {
      for (const Column& column : out) ASSERT_EQ(column.bits[i], i != 0 ? 1U : 0U) << shape;
    }
  }
}

TEST(Convert, BitcastAndSelectKeepEveryBit) {
  for (auto [from, to] : {std::pair{kUInt16, kFloat16}, {kInt16, kBFloat16}, {kInt32, kFloat32}, {kFloat64, kUInt64}}) {
    const std::vector<Column> in = sample_pairs(from, 2048);
    for (Shape shape : usual_shapes(from)) {
      const std::vector<Column> out = map_columns(shape, in, [&](Builder& builder, const Values& x) {
        const kernel::Value condition = builder.apply(ScalarOp::kLess, x);
        return Values{
            builder.apply(ScalarOp::kSelect, {condition, builder.bitcast(x[0], to), builder.bitcast(x[1], to)})};
      });
      for (size_t i = 0; i < in[0].bits.size(); ++i) {
        const bool is_less = value_of(from, in[0].bits[i]) < value_of(from, in[1].bits[i]);
        ASSERT_EQ(out[0].bits[i], in[is_less ? 0 : 1].bits[i]) << name_of(to) << " on " << shape;
      }
    }
  }
}

}  // namespace
}  // namespace steppe::codegen
