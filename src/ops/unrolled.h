// Formulas over the entries of small matrices, as one compute whose axes are the batch's.
#pragma once

#include "ops/builder.h"

namespace steppe::ops {

// A scalar with its body. A number beside one takes its type.
class Entry {
 public:
  Entry(Body& body, ScalarId id) : body_(&body), id_(id) {}

  ScalarId id() const { return id_; }
  ElementType type() const { return (*body_)[id_].type; }
  Entry like(double number) const { return {*body_, body_->number(type(), number)}; }
  Entry integer(int number) const { return {*body_, body_->number(ElementType::kInt32, number)}; }
  Entry apply(ScalarOp op) const { return {*body_, body_->apply(op, {id_})}; }
  Entry apply(ScalarOp op, Entry other) const { return {*body_, body_->apply(op, {id_, other.id_})}; }
  Entry select(Entry if_true, Entry if_false) const {
    return {*body_, body_->apply(ScalarOp::kSelect, {id_, if_true.id_, if_false.id_})};
  }
  Entry as(ElementType other) const { return {*body_, body_->bitcast(id_, other)}; }
  Entry bits() const { return as(size_of(type()) == 8 ? ElementType::kInt64 : ElementType::kInt32); }

  Entry operator-() const { return apply(ScalarOp::kNegate); }
  Entry operator+(Entry other) const { return apply(ScalarOp::kAdd, other); }
  Entry operator-(Entry other) const { return apply(ScalarOp::kSubtract, other); }
  Entry operator*(Entry other) const { return apply(ScalarOp::kMultiply, other); }
  Entry operator/(Entry other) const { return apply(ScalarOp::kDivide, other); }
  Entry operator<(Entry other) const { return apply(ScalarOp::kLess, other); }
  Entry operator>(Entry other) const { return other < *this; }
  Entry equals(double number) const { return apply(ScalarOp::kEqual, like(number)); }

 private:
  Body* body_;
  ScalarId id_;
};

inline Entry abs(Entry x) { return x.apply(ScalarOp::kAbs); }
inline Entry sqrt(Entry x) { return x.apply(ScalarOp::kSqrt); }
inline Entry min(Entry a, Entry b) { return a.apply(ScalarOp::kMinimum, b); }
inline Entry max(Entry a, Entry b) { return a.apply(ScalarOp::kMaximum, b); }

using Entries = std::vector<Entry>;
using Rows = std::vector<Entries>;

// A routine's last result has one status for each matrix, so its shape is the batch's.
class Unrolled {
 public:
  Unrolled(const Builder& builder, const Routine& routine, std::span<const TensorId> operands,
           std::span<const Type> results);

  Compute& compute() { return compute_; }
  int64_t parameter(int i) const { return routine_.parameters[i]; }
  // Of the axes after the batch's.
  int operand_size(int i, int axis) const { return static_cast<int>(routine_.operands[i].shape[batch_.size() + axis]); }

  Entry load(int operand, const std::vector<Expr>& place);
  Entries vector(int operand);
  Rows matrix(int operand, bool is_transposed = false);

  void store(int result, const std::vector<Expr>& place, Entry value);
  void store(int result, const Entries& vector);
  void store(int result, const Rows& matrix, bool is_transposed = false);

  // Comes before the stores. Where the status is not 0, they store NaN.
  void set_status(Entry status);
  std::vector<TensorId> finish() &&;

 private:
  std::vector<Expr> in_batch(const std::vector<Expr>& place) const;

  const Builder& builder_;
  const Routine& routine_;
  std::span<const TensorId> operands_;
  Compute compute_;
  Type status_type_;
  std::vector<Expr> batch_;
  std::vector<TensorId> results_;
  std::optional<Entry> status_;
};

}  // namespace steppe::ops
