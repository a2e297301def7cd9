#include "base/scalar_op.h"

#include <array>
#include <bit>
#include <limits>

#include "base/error.h"

namespace steppe {
namespace {

uint64_t all_bits(ElementType type) {
  return type == ElementType::kBool ? 1 : ~uint64_t{0} >> static_cast<unsigned>(64 - (8 * size_of(type)));
}

}  // namespace

std::string_view name_of(ScalarOp op) {
  static constexpr auto kNames = std::to_array<std::string_view>({"convert",
                                                                  "bitcast",
                                                                  "abs",
                                                                  "negate",
                                                                  "sign",
                                                                  "not",
                                                                  "popcount",
                                                                  "count_leading_zeros",
                                                                  "floor",
                                                                  "ceil",
                                                                  "round_away",
                                                                  "round_even",
                                                                  "sqrt",
                                                                  "rsqrt",
                                                                  "cbrt",
                                                                  "exp",
                                                                  "expm1",
                                                                  "log",
                                                                  "log1p",
                                                                  "logistic",
                                                                  "sin",
                                                                  "cos",
                                                                  "tan",
                                                                  "asin",
                                                                  "acos",
                                                                  "atan",
                                                                  "sinh",
                                                                  "cosh",
                                                                  "tanh",
                                                                  "asinh",
                                                                  "acosh",
                                                                  "atanh",
                                                                  "erf",
                                                                  "erfc",
                                                                  "erf_inv",
                                                                  "lgamma",
                                                                  "digamma",
                                                                  "bessel_i1e",
                                                                  "power",
                                                                  "atan2",
                                                                  "zeta",
                                                                  "polygamma",
                                                                  "remainder",
                                                                  "add",
                                                                  "subtract",
                                                                  "multiply",
                                                                  "divide",
                                                                  "minimum",
                                                                  "maximum",
                                                                  "and",
                                                                  "or",
                                                                  "xor",
                                                                  "shift_left",
                                                                  "shift_right_arithmetic",
                                                                  "shift_right_logical",
                                                                  "next_after",
                                                                  "equal",
                                                                  "not_equal",
                                                                  "less",
                                                                  "less_equal",
                                                                  "select",
                                                                  "multiply_add"});
  static_assert(kNames.size() == static_cast<size_t>(ScalarOp::kMultiplyAdd) + 1);
  return kNames.at(static_cast<size_t>(op));
}

uint64_t bits_of(ElementType type, double value) {
  STEPPE_INVARIANT(!is_narrow_float(type));
  if (type == ElementType::kFloat64) return std::bit_cast<uint64_t>(value);
  if (type == ElementType::kFloat32) return std::bit_cast<std::uint32_t>(static_cast<float>(value));
  return static_cast<uint64_t>(static_cast<int64_t>(value)) & all_bits(type);
}

uint64_t identity_bits(ScalarOp op, ElementType type) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const uint64_t largest = is_signed_integer(type) ? all_bits(type) >> 1U : all_bits(type);
  switch (op) {
    case ScalarOp::kAdd:
    case ScalarOp::kOr:
    case ScalarOp::kXor: return 0;
    case ScalarOp::kMultiply: return bits_of(type, 1);
    case ScalarOp::kAnd: return all_bits(type);
    case ScalarOp::kMinimum: return is_float(type) ? bits_of(type, kInfinity) : largest;
    case ScalarOp::kMaximum: return is_float(type) ? bits_of(type, -kInfinity) : all_bits(type) - largest;
    default: STEPPE_BUG("an op without an identity");
  }
}

}  // namespace steppe
