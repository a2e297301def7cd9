#include <gtest/gtest.h>

#include <algorithm>
#include <bit>

#include "base/arithmetic.h"
#include "codegen/harness.h"
#include "kernel/host.h"

namespace steppe::codegen {
namespace {

using enum ScalarOp;
using kernel::Builder;
__extension__ using Wide = __int128;

uint64_t wrapped_power(uint64_t base, uint64_t exponent) {
  if (exponent == 0) return 1;
  return wrapped_power(base * base, exponent / 2) * (exponent % 2 == 1 ? base : 1);
}

// Not yet cut to the type's width. Bools count as 0 and 1.
Wide expected(ScalarOp op, ElementType element, uint64_t x, uint64_t y) {
  const auto a = static_cast<Wide>(value_of(element, x));
  const auto b = static_cast<Wide>(value_of(element, y));
  const uint64_t width = uint64_t{8} * size_of(element);
  switch (op) {
    case kAbs: return a < 0 ? -a : a;
    case kNegate: return -a;
    case kSign: return std::clamp<Wide>(a, -1, 1);
    case kNot: return x ^ all_bits(element);
    case kPopcount: return std::popcount(x);
    case kCountLeadingZeros: return width - std::bit_width(x);
    case kPower: return b >= 0 || a == 1 || a == -1 ? wrapped_power(x, y) : 0;
    case kRemainder: return b == 0 ? a : a % b;
    case kAdd: return a + b;
    case kSubtract: return a - b;
    case kMultiply: return uint64_t{x * y};
    case kDivide: return b == 0 ? -1 : a / b;
    case kMinimum: return std::min(a, b);
    case kMaximum: return std::max(a, b);
    case kAnd: return x & y;
    case kOr: return x | y;
    case kXor: return x ^ y;
    case kShiftLeft: return y < width ? x << y : 0;
    case kShiftRightLogical: return y < width ? x >> y : 0;
    case kShiftRightArithmetic:
      return (static_cast<int64_t>(x << (64 - width)) >> (64 - width)) >> std::min(y, width - 1);
    case kEqual: return a == b ? 1 : 0;
    case kNotEqual: return a != b ? 1 : 0;
    case kLess: return a < b ? 1 : 0;
    case kLessEqual: return a <= b ? 1 : 0;
    case kSelect: return std::min(a, b);
    default: return (x * y) + x;
  }
}

uint64_t expected_bits(ScalarOp op, ElementType element, uint64_t x, uint64_t y) {
  const Wide result = expected(op, element, x, y);
  if (element == ElementType::kBool) return result != 0 ? 1 : 0;
  return static_cast<uint64_t>(result) & all_bits(element);
}

std::vector<ScalarOp> ops_for(ElementType element) {
  std::vector ops{kNot, kAdd,   kMultiply, kMinimum, kMaximum,   kAnd,    kOr,
                  kXor, kEqual, kNotEqual, kLess,    kLessEqual, kSelect, kMultiplyAdd};
  if (element != ElementType::kBool) {
    for (ScalarOp op : {kAbs, kNegate, kSign, kPopcount, kCountLeadingZeros, kPower, kRemainder, kSubtract, kDivide,
                        kShiftLeft, kShiftRightArithmetic, kShiftRightLogical}) {
      ops.push_back(op);
    }
  }
  return ops;
}

kernel::Value emit(Builder& builder, ScalarOp op, kernel::Value a, kernel::Value b) {
  if (op == kSelect) return builder.apply(op, {builder.apply(kLess, {a, b}), a, b});
  Values operands{a, b, a};
  operands.resize(operand_count(op));
  return builder.apply(op, operands);
}

class Integers : public testing::TestWithParam<ElementType> {};

TEST_P(Integers, EveryOp) {
  const ElementType element = GetParam();
  const std::vector<Column> in = sample_pairs(element, 1024);
  const std::vector<ScalarOp> ops = ops_for(element);
  for (Shape shape : usual_shapes(element)) {
    const std::vector<Column> out = map_columns(shape, in, [&](Builder& builder, const Values& x) {
      Values results;
      for (ScalarOp op : ops) results.push_back(emit(builder, op, x[0], x[1]));
      return results;
    });
    for (size_t k = 0; k < ops.size(); ++k) {
      for (size_t i = 0; i < in[0].bits.size(); ++i) {
        ASSERT_EQ(out[k].bits[i], expected_bits(ops[k], element, in[0].bits[i], in[1].bits[i]))
            << name_of(ops[k]) << " of " << in[0].bits[i] << " and " << in[1].bits[i] << " on " << shape;
      }
    }
  }
}

TEST_P(Integers, ReductionsOfLanes) {
  const ElementType element = GetParam();
  const std::vector<Column> in = sample_pairs(element, 1024);
  const std::vector ops{kAdd, kMultiply, kMinimum, kMaximum, kAnd, kOr, kXor};
  for (Shape shape : usual_shapes(element)) {
    const std::vector<Column> out = map_columns(shape, {in[1]}, [&](Builder& builder, const Values& x) {
      Values results;
      for (ScalarOp op : ops) results.push_back(builder.reduce_lanes(op, x[0]));
      return results;
    });
    for (size_t k = 0; k < ops.size(); ++k) {
      for (size_t first = 0; first < in[1].bits.size(); first += shape.lanes) {
        uint64_t total = in[1].bits[first];
        for (int i = 1; i < shape.lanes; ++i) total = expected_bits(ops[k], element, total, in[1].bits[first + i]);
        ASSERT_EQ(out[k].bits[first], total) << name_of(ops[k]) << " on " << shape;
      }
    }
  }
}

std::string type_name(const testing::TestParamInfo<ElementType>& info) { return std::string(name_of(info.param)); }

const std::vector kIntegerTypes{ElementType::kInt8,  ElementType::kInt16,  ElementType::kInt32,  ElementType::kInt64,
                                ElementType::kUInt8, ElementType::kUInt16, ElementType::kUInt32, ElementType::kUInt64};

INSTANTIATE_TEST_SUITE_P(Numbers, Integers, testing::ValuesIn(kIntegerTypes), type_name);
INSTANTIATE_TEST_SUITE_P(Truths, Integers, testing::Values(ElementType::kBool), type_name);

// LLVM folds these by rules of its own, under which some would be undefined.
TEST(IntegerConstants, KeepTheEdgeCases) {
  const std::vector ops{kDivide, kRemainder, kShiftLeft, kShiftRightArithmetic, kShiftRightLogical};
  for (ElementType element : {ElementType::kInt32, ElementType::kUInt8}) {
    const Column in = sample_pairs(element, 512)[0];
    const std::vector<uint64_t> constants{0, 1, 7, 32, all_bits(element)};
    for (int lanes : {1, 8}) {
      const Shape shape{kernel::host_isa(), lanes};
      const std::vector<Column> out = map_columns(shape, {in}, [&](Builder& builder, const Values& x) {
        Values results;
        for (ScalarOp op : ops) {
          for (uint64_t y : constants)
            results.push_back(emit(builder, op, x[0], builder.constant({element, lanes}, y)));
        }
        return results;
      });
      for (size_t k = 0; k < out.size(); ++k) {
        const ScalarOp op = ops[k / constants.size()];
        const uint64_t y = constants[k % constants.size()];
        for (size_t i = 0; i < in.bits.size(); ++i) {
          ASSERT_EQ(out[k].bits[i], expected_bits(op, element, in.bits[i], y)) << name_of(op) << " by " << y;
        }
      }
    }
  }
}

TEST(FloorDivide, RoundsDown) {
  const std::vector<int64_t> divisors{1, 2, 3, 7, 64, 1000, int64_t{1} << 31U, (int64_t{1} << 40U) + 1};
  for (ElementType element : {ElementType::kInt32, ElementType::kUInt32, ElementType::kInt64}) {
    const Column in = sample_pairs(element, 1024)[0];
    for (Shape shape : usual_shapes(element)) {
      const std::vector<Column> out = map_columns(shape, {in}, [&](Builder& builder, const Values& x) {
        Values results;
        for (int64_t divisor : divisors) results.push_back(builder.floor_divide(x[0], divisor));
        return results;
      });
      for (size_t k = 0; k < divisors.size(); ++k) {
        for (size_t i = 0; i < in.bits.size(); ++i) {
          const auto x = static_cast<int64_t>(value_of(element, in.bits[i]));
          ASSERT_EQ(value_of(element, out[k].bits[i]), floor_div(x, divisors[k]))
              << x << " / " << divisors[k] << " on " << shape;
        }
      }
    }
  }
}

}  // namespace
}  // namespace steppe::codegen
