#pragma once

#include <cstdint>
#include <string_view>

#include "base/element_type.h"

namespace steppe {

// Arithmetic on single elements, for the graph and the kernel IR. Each op means what the StableHLO or CHLO op of its
// name means, and none traps: x / 0 has all bits set, x % 0 is x, MIN / -1 is MIN, and long shifts shift all out.
// Operands share one type, which is the result's unless noted. float16 and bfloat16 are for storage: they take only
// kConvert, kBitcast and kSelect.
enum class ScalarOp : std::uint8_t {
  // One operand.
  kConvert,  // to any type, rounding once; float to integer saturates, and NaN gives 0
  kBitcast,  // to a type of the same size
  kAbs,
  kNegate,
  kSign,
  kNot,
  kPopcount,
  kCountLeadingZeros,
  kFloor,
  kCeil,
  kRoundAway,
  kRoundEven,
  kSqrt,
  kRsqrt,
  // One operand, and tens of instructions.
  kCbrt,
  kExp,
  kExpm1,
  kLog,
  kLog1p,
  kLogistic,
  kSin,
  kCos,
  kTan,
  kAsin,
  kAcos,
  kAtan,
  kSinh,
  kCosh,
  kTanh,
  kAsinh,
  kAcosh,
  kAtanh,
  kErf,
  kErfc,
  kErfInv,
  kLgamma,
  kDigamma,
  kBesselI1e,
  // Two operands, and tens of instructions.
  kPower,
  kAtan2,
  kZeta,
  kPolygamma,
  kRemainder,
  // Two operands.
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kMinimum,
  kMaximum,
  kAnd,
  kOr,
  kXor,
  kShiftLeft,
  kShiftRightArithmetic,
  kShiftRightLogical,
  kNextAfter,
  // Two operands, giving bool.
  kEqual,
  kNotEqual,
  kLess,
  kLessEqual,
  // Three operands.
  kSelect,       // bool, if true, if false
  kMultiplyAdd,  // a * b + c, rounded once or twice
};

constexpr int operand_count(ScalarOp op) {
  if (op < ScalarOp::kPower) return 1;
  return op < ScalarOp::kSelect ? 2 : 3;
}
constexpr bool is_comparison(ScalarOp op) { return op >= ScalarOp::kEqual && op <= ScalarOp::kLessEqual; }
constexpr bool is_transcendental(ScalarOp op) { return op >= ScalarOp::kCbrt && op <= ScalarOp::kRemainder; }
// No math library has these.
constexpr bool is_special_function(ScalarOp op) {
  return op == ScalarOp::kDigamma || op == ScalarOp::kBesselI1e || op == ScalarOp::kZeta || op == ScalarOp::kPolygamma;
}

std::string_view name_of(ScalarOp op);

// An element's bits, zero-extended. `type` is any but float16 and bfloat16.
uint64_t bits_of(ElementType type, double value);

// The bits of the value that kAdd, kMultiply, kMinimum, kMaximum, kAnd, kOr or kXor leaves a sum alone with.
uint64_t identity_bits(ScalarOp op, ElementType type);

}  // namespace steppe
