#include "legalize/elementwise.h"

#include <algorithm>
#include <utility>

namespace steppe::legalize {
namespace {

Values both(const Operand& a, const Operand& b) {
  const Value known = a.value() != nullptr ? *a.value() : *b.value();
  return {a.beside(known), b.beside(known)};
}

}  // namespace

Value Operand::beside(Value other) const {
  if (const Value* known = value()) return *known;
  const ElementType type = other.element();
  if (const auto* real = std::get_if<double>(&content_)) return other.builder->number(type, *real);
  const int64_t integer = std::get<int64_t>(content_);
  if (is_integer(type)) return other.builder->constant_bits(type, integer);
  return other.builder->number(type, static_cast<double>(integer));
}

Value elementwise(std::string name, ElementType result, const Values& operands, Attributes attributes) {
  const Value full = std::ranges::max(operands, {}, [](Value x) { return x.builder->type_of(x).shape.size(); });
  return full.builder->add(std::move(name), {result, full.shape()}, operands, std::move(attributes));
}

Value unary(std::string name, Value x) { return elementwise(std::move(name), x.element(), {x}); }

Value binary(std::string name, const Operand& a, const Operand& b) {
  const Values operands = both(a, b);
  return elementwise(std::move(name), operands[0].element(), operands);
}

Value compare(std::string direction, const Operand& a, const Operand& b) {
  const Values operands = both(a, b);
  const ElementType type = operands[0].element();
  std::string order = is_signed_integer(type) ? "SIGNED" : "UNSIGNED";
  if (is_float(type)) order = "FLOAT";
  return elementwise("compare", ElementType::kBool, operands,
                     {{"comparison_direction", std::move(direction)}, {"compare_type", std::move(order)}});
}

Value select(Value condition, const Operand& if_true, const Operand& if_false) {
  const Values choices = both(if_true, if_false);
  return elementwise("select", choices[0].element(), {condition, choices[0], choices[1]});
}

Value convert(Value x, ElementType type) { return x.element() == type ? x : elementwise("convert", type, {x}); }

Value bitcast(Value x, ElementType type) { return x.element() == type ? x : elementwise("bitcast_convert", type, {x}); }

Value reinterpret(Value x, const TensorType& type) { return x.builder->add("reinterpret", type, {x}); }

ElementType unsigned_type(int bits) {
  if (bits <= 16) return bits <= 8 ? ElementType::kUInt8 : ElementType::kUInt16;
  return bits <= 32 ? ElementType::kUInt32 : ElementType::kUInt64;
}

Value copy_sign(const Operand& magnitude, Value sign) {
  const int width = bit_width(sign.element());
  const Value unsigned_part = bitcast(magnitude.beside(sign), unsigned_type(width)) & low_bits(width - 1);
  return bitcast(unsigned_part | (bitcast(sign, unsigned_type(width)) & ~low_bits(width - 1)), sign.element());
}

}  // namespace steppe::legalize
