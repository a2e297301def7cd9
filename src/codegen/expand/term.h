// Kernel IR written as formulas.
#pragma once

#include <bit>
#include <concepts>
#include <span>
#include <type_traits>

#include "kernel/builder.h"

namespace steppe::codegen {

constexpr ElementType unsigned_of_size(int bytes) {
  return static_cast<ElementType>(static_cast<int>(ElementType::kUInt8) +
                                  std::countr_zero(static_cast<unsigned>(bytes)));
}

// A value with its builder. Each operator appends one primitive op (see expand.h); a number beside a term takes its
// type.
class Term {
 public:
  Term(kernel::Builder& builder, kernel::Value value) : builder_(&builder), value_(value) {}

  kernel::Builder& builder() const { return *builder_; }
  kernel::Value value() const { return value_; }
  kernel::Type type() const { return builder_->type_of(value_); }
  ElementType element() const { return type().element; }
  int width() const { return 8 * size_of(element()); }
  bool is_double() const { return element() == ElementType::kFloat64; }

  // Terms of this one's type.
  Term like(Term term) const { return term; }
  Term like(double number) const { return with(builder_->number(type(), number)); }
  Term like(std::integral auto number) const {
    return is_float(element()) ? like(static_cast<double>(number)) : with_bits(static_cast<uint64_t>(number));
  }
  Term with_bits(uint64_t bits) const { return with(builder_->constant(type(), bits)); }
  Term sign_bit() const { return with_bits(uint64_t{1} << static_cast<unsigned>(width() - 1)); }

  Term with(kernel::Value value) const { return {*builder_, value}; }
  Term apply(ScalarOp op) const { return with(builder_->apply(op, {value_})); }
  Term apply(ScalarOp op, Term other) const { return with(builder_->apply(op, {value_, other.value_})); }
  Term to(ElementType element) const { return with(builder_->convert(value_, element)); }
  Term as(ElementType element) const { return with(builder_->bitcast(value_, element)); }
  Term bits() const { return as(unsigned_of_size(size_of(element()))); }

 private:
  kernel::Builder* builder_;
  kernel::Value value_;
};

template <typename T>
concept Operand = std::same_as<T, Term> || std::is_arithmetic_v<T>;

Term operator+(Term a, Operand auto b) { return a.apply(ScalarOp::kAdd, a.like(b)); }
Term operator-(Term a, Operand auto b) { return a.apply(ScalarOp::kSubtract, a.like(b)); }
Term operator*(Term a, Operand auto b) { return a.apply(ScalarOp::kMultiply, a.like(b)); }
Term operator/(Term a, Operand auto b) { return a.apply(ScalarOp::kDivide, a.like(b)); }
Term operator&(Term a, Operand auto b) { return a.apply(ScalarOp::kAnd, a.like(b)); }
Term operator|(Term a, Operand auto b) { return a.apply(ScalarOp::kOr, a.like(b)); }
Term operator^(Term a, Operand auto b) { return a.apply(ScalarOp::kXor, a.like(b)); }
Term operator<<(Term a, Operand auto b) { return a.apply(ScalarOp::kShiftLeft, a.like(b)); }
Term operator>>(Term a, Operand auto b) {
  const bool is_signed = is_signed_integer(a.element());
  return a.apply(is_signed ? ScalarOp::kShiftRightArithmetic : ScalarOp::kShiftRightLogical, a.like(b));
}
Term operator<(Term a, Operand auto b) { return a.apply(ScalarOp::kLess, a.like(b)); }
Term operator<=(Term a, Operand auto b) { return a.apply(ScalarOp::kLessEqual, a.like(b)); }
Term operator>(Term a, Operand auto b) { return a.like(b) < a; }
Term operator>=(Term a, Operand auto b) { return a.like(b) <= a; }
Term equal(Term a, Operand auto b) { return a.apply(ScalarOp::kEqual, a.like(b)); }
Term unequal(Term a, Operand auto b) { return a.apply(ScalarOp::kNotEqual, a.like(b)); }
inline Term operator-(Term a) { return a.apply(ScalarOp::kNegate); }
inline Term operator~(Term a) { return a.apply(ScalarOp::kNot); }

Term multiply_add(Term a, Operand auto b, Operand auto c) {
  return a.with(a.builder().apply(ScalarOp::kMultiplyAdd, {a.value(), a.like(b).value(), a.like(c).value()}));
}
Term select(Term condition, Operand auto if_true, Term if_false) {
  const kernel::Value chosen = if_false.like(if_true).value();
  return condition.with(condition.builder().apply(ScalarOp::kSelect, {condition.value(), chosen, if_false.value()}));
}

// The highest power comes first.
inline Term polynomial(Term x, std::span<const double> coefficients) {
  Term sum = x.like(coefficients[0]);
  for (double coefficient : coefficients.subspan(1)) sum = multiply_add(sum, x, coefficient);
  return sum;
}

inline Term abs(Term x) { return x.apply(ScalarOp::kAbs); }
inline Term sqrt(Term x) { return x.apply(ScalarOp::kSqrt); }
inline Term is_nan(Term x) { return unequal(x, x); }

// One instruction each. A NaN in `x` stays.
Term at_most(Term x, Operand auto limit) { return select(x > limit, limit, x); }
Term at_least(Term x, Operand auto limit) { return select(x < limit, limit, x); }

// Needs a magnitude whose sign bit is clear.
inline Term with_sign_of(Term magnitude, Term source) {
  return (magnitude.bits() | (source.bits() & source.bits().sign_bit())).as(magnitude.element());
}

}  // namespace steppe::codegen
