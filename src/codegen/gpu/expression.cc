#include "codegen/gpu/expression.h"

#include <fmt/format.h>

#include <bit>
#include <cmath>

#include "base/error.h"

namespace steppe::codegen::gpu {
namespace {

using enum ScalarOp;
using Operands = std::span<const std::string>;

int bits_in(ElementType type) { return 8 * size_of(type); }

const char* operator_of(ScalarOp op) {
  switch (op) {
    case kAdd: return "+";
    case kSubtract: return "-";
    case kMultiply: return "*";
    case kDivide: return "/";
    case kAnd: return "&";
    case kOr: return "|";
    case kXor: return "^";
    case kShiftLeft: return "<<";
    case kShiftRightArithmetic:
    case kShiftRightLogical: return ">>";
    case kEqual: return "==";
    case kNotEqual: return "!=";
    case kLess: return "<";
    case kLessEqual: return "<=";
    default: return nullptr;
  }
}

std::string on_floats(ScalarOp op, ElementType type, Operands x) {
  if (const char* sign = operator_of(op)) return fmt::format("{} {} {}", x[0], sign, x[1]);
  if (op == kNegate) return "-" + x[0];
  if (is_special_function(op)) return fmt::format("({})special_{}({})", c_type(type), name_of(op), fmt::join(x, ", "));
  const std::string_view name = op == kAbs           ? "fabs"
                                : op == kRoundEven   ? "rint"
                                : op == kPower       ? "pow"
                                : op == kRemainder   ? "fmod"
                                : op == kMultiplyAdd ? "fma"
                                                     : name_of(op);
  return fmt::format("{}({})", name, fmt::join(x, ", "));
}

std::string on_integers(ScalarOp op, ElementType type, Operands x) {
  const int bits = bits_in(type);
  const int word = bits == 64 ? 64 : 32;
  const auto as_signed = [&](int i) { return fmt::format("(i{}){}", bits, x[i]); };
  const auto ordered = [&](int i) { return signed_text(type, x[i]); };
  // C would compute a narrower one as an int, which must not overflow.
  const std::string first = bits < 32 && type != ElementType::kBool ? "(u32)" + x[0] : x[0];
  switch (op) {
    case kNot: return (type == ElementType::kBool ? "!" : "~") + x[0];
    case kNegate: return "-" + first;
    case kAbs: return fmt::format("{} < 0 ? -{} : {}", as_signed(0), first, x[0]);
    case kPopcount: return fmt::format("popcount{}({})", word, x[0]);
    case kCountLeadingZeros: return fmt::format("clz{}({}) - {}", word, x[0], word - bits);
    case kMinimum: return fmt::format("{} < {} ? {} : {}", ordered(0), ordered(1), x[0], x[1]);
    case kMaximum: return fmt::format("{} < {} ? {} : {}", ordered(0), ordered(1), x[1], x[0]);
    case kShiftRightArithmetic: return fmt::format("{} >> {}", as_signed(0), x[1]);
    case kDivide:
    case kLess:
    case kLessEqual: return fmt::format("{} {} {}", ordered(0), operator_of(op), ordered(1));
    default: break;
  }
  STEPPE_INVARIANT(operator_of(op) != nullptr);
  return fmt::format("{} {} {}", first, operator_of(op), x[1]);
}

std::string conversion(ElementType from, ElementType to, const std::string& value) {
  if (from == ElementType::kFloat16) return fmt::format("widen_f16({})", value);
  if (to == ElementType::kFloat16) return fmt::format("narrow_f16({})", value);
  const bool keeps_sign = is_float(from) && is_signed_integer(to);
  return fmt::format("({}){}", keeps_sign ? fmt::format("i{}", bits_in(to)) : c_type(to), signed_text(from, value));
}

bool is_held_as_float(ElementType type) { return is_float(type) && !is_narrow_float(type); }

}  // namespace

std::string c_type(ElementType type) {
  if (type == ElementType::kBool) return "bool";
  if (is_held_as_float(type)) return type == ElementType::kFloat32 ? "float" : "double";
  return fmt::format("u{}", bits_in(type));
}

std::string signed_text(ElementType type, const std::string& value) {
  return is_signed_integer(type) ? fmt::format("(i{}){}", bits_in(type), value) : value;
}

std::string literal(ElementType type, uint64_t bits) {
  if (type == ElementType::kBool) return bits != 0 ? "true" : "false";
  bits &= ~uint64_t{0} >> static_cast<unsigned>(64 - bits_in(type));
  if (!is_held_as_float(type))
    return size_of(type) == 4 ? fmt::format("{}u", bits) : fmt::format("({}){}ul", c_type(type), bits);
  const bool is_single = type == ElementType::kFloat32;
  const auto single = std::bit_cast<float>(static_cast<std::uint32_t>(bits));
  const double number = is_single ? single : std::bit_cast<double>(bits);
  if (number != 0 && !(is_single ? std::isnormal(single) : std::isnormal(number)))
    return fmt::format("as_f{}({:#x}u)", bits_in(type), bits);
  std::string text = is_single ? fmt::format("{}", single) : fmt::format("{}", number);
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  if (is_single) text += 'f';
  return std::signbit(number) ? "(" + text + ")" : text;
}

std::string expression(ScalarOp op, ElementType from, ElementType to, Operands operands) {
  if (op == kConvert) return conversion(from, to, operands[0]);
  if (op == kSelect) return fmt::format("{} ? {} : {}", operands[0], operands[1], operands[2]);
  if (op != kBitcast) return is_float(from) ? on_floats(op, from, operands) : on_integers(op, from, operands);
  if (is_held_as_float(from) == is_held_as_float(to)) return operands[0];
  return fmt::format("as_{}{}({})", is_held_as_float(to) ? 'f' : 'u', bits_in(to), operands[0]);
}

}  // namespace steppe::codegen::gpu
