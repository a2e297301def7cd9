// Elementwise ops written as formulas. Operands of rank 0 may stand beside full ones, as the importer allows.
#pragma once

#include <concepts>
#include <string>
#include <variant>

#include "base/arithmetic.h"
#include "legalize/builder.h"

namespace steppe::legalize {

// A value, or a number that takes the element type of the value beside it.
class Operand {
 public:
  Operand(Value value) : content_(value) {}
  Operand(double number) : content_(number) {}
  template <std::integral Integer>
  Operand(Integer number) : content_(static_cast<int64_t>(number)) {}

  const Value* value() const { return std::get_if<Value>(&content_); }
  Value beside(Value other) const;

 private:
  std::variant<Value, double, int64_t> content_;
};

Value elementwise(std::string name, ElementType result, const Values& operands, Attributes attributes = {});
Value unary(std::string name, Value x);
Value binary(std::string name, const Operand& a, const Operand& b);
Value compare(std::string direction, const Operand& a, const Operand& b);
Value select(Value condition, const Operand& if_true, const Operand& if_false);

Value convert(Value x, ElementType type);
Value bitcast(Value x, ElementType type);
// The same bytes as another type, one of the two being the other's storage type.
Value reinterpret(Value x, const TensorType& type);

// The narrowest native unsigned type with at least this many bits.
ElementType unsigned_type(int bits);

inline Value operator+(const Operand& a, const Operand& b) { return binary("add", a, b); }
inline Value operator-(const Operand& a, const Operand& b) { return binary("subtract", a, b); }
inline Value operator*(const Operand& a, const Operand& b) { return binary("multiply", a, b); }
inline Value operator/(const Operand& a, const Operand& b) { return binary("divide", a, b); }
inline Value operator&(const Operand& a, const Operand& b) { return binary("and", a, b); }
inline Value operator|(const Operand& a, const Operand& b) { return binary("or", a, b); }
inline Value operator^(const Operand& a, const Operand& b) { return binary("xor", a, b); }
inline Value operator<<(const Operand& a, const Operand& b) { return binary("shift_left", a, b); }
inline Value operator>>(const Operand& a, const Operand& b) { return binary("shift_right_logical", a, b); }
inline Value operator<(const Operand& a, const Operand& b) { return compare("LT", a, b); }
inline Value operator<=(const Operand& a, const Operand& b) { return compare("LE", a, b); }
inline Value operator>(const Operand& a, const Operand& b) { return compare("GT", a, b); }
inline Value operator>=(const Operand& a, const Operand& b) { return compare("GE", a, b); }
inline Value equal(const Operand& a, const Operand& b) { return compare("EQ", a, b); }
inline Value minimum(const Operand& a, const Operand& b) { return binary("minimum", a, b); }
inline Value maximum(const Operand& a, const Operand& b) { return binary("maximum", a, b); }
inline Value operator-(Value x) { return unary("negate", x); }
inline Value operator~(Value x) { return unary("not", x); }
inline Value abs(Value x) { return unary("abs", x); }
inline Value sqrt(Value x) { return unary("sqrt", x); }

inline Value is_nan(Value x) { return compare("NE", x, x); }
inline Value is_infinite(Value x) { return elementwise("chlo.is_inf", ElementType::kBool, {x}); }
inline Value is_finite(Value x) { return elementwise("is_finite", ElementType::kBool, {x}); }
Value copy_sign(const Operand& magnitude, Value sign);

}  // namespace steppe::legalize
