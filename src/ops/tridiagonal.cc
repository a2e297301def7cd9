#include "ops/tridiagonal.h"

#include <array>
#include <limits>

#include "ops/unrolled.h"

namespace steppe::ops {
namespace {

// An equation from some column on: three coefficients and its right-hand side.
using Equation = std::array<Entry, 4>;

enum Operand : std::uint8_t { kBelow, kDiagonal, kAbove, kSides };

// One compute over the rows of all systems.
class Pass {
 public:
  Pass(const Builder& builder, std::span<const TensorId> operands, bool is_reversed)
      : builder_(builder), operands_(operands), compute_(builder.start()) {
    const std::vector<int64_t>& shape = builder.shape_of(operands[kSides]);
    rows_ = shape.end()[-2];
    batch_ = compute_.add_axes(std::span(shape).first(shape.size() - 2));
    column_ = compute_.add_axis(shape.back());
    const Expr step = compute_.add_axis(rows_, true);
    row_ = is_reversed ? rows_ - 1 - step : step;
  }

  const Expr& row() const { return row_; }
  Entry number(double value) { return {compute_.body, compute_.body.number(element(), value)}; }
  Entry load(TensorId tensor) { return load(tensor, {row_, column_}, {}); }
  Entry load_status(TensorId tensor) { return load(tensor, {}, {}); }

  // Coefficients outside the matrix are zero.
  Equation given(const Expr& row) {
    const Condition exists = Condition::within(row, rows_);
    return {load(operands_[kBelow], {row}, exists & Condition::within(row - 1, rows_)),
            load(operands_[kDiagonal], {row}, exists),
            load(operands_[kAbove], {row}, exists & Condition::within(row + 1, rows_)),
            load(operands_[kSides], {row, column_}, exists)};
  }

  Entry carry(Entry initial) {
    compute_.reductions.push_back({.initial = initial.id()});
    return {compute_.body, compute_.body.reduced(static_cast<int>(compute_.reductions.size()) - 1, initial.type())};
  }
  void advance(Entry carried, Entry next) { compute_.reductions[compute_.body[carried.id()].source].term = next.id(); }

  // After each step.
  TensorId store(Entry carried) {
    const TensorId tensor = builder_.graph.add_tensor(builder_.graph.type_of(operands_[kSides]));
    compute_.stores.push_back({tensor, in_batch({row_, column_}), {}, carried.id()});
    return tensor;
  }

  void finish() const { builder_.graph.add(compute_); }

 private:
  ElementType element() const { return builder_.graph.type_of(operands_[kSides]).element; }

  std::vector<Expr> in_batch(const std::vector<Expr>& place) const {
    std::vector<Expr> indices = batch_;
    indices.insert(indices.end(), place.begin(), place.end());
    return indices;
  }

  Entry load(TensorId tensor, const std::vector<Expr>& place, const Condition& guard) {
    return {compute_.body, builder_.graph.load(compute_, tensor, in_batch(place), guard)};
  }

  const Builder& builder_;
  std::span<const TensorId> operands_;
  Compute compute_;
  int64_t rows_ = 0;
  std::vector<Expr> batch_;
  Expr column_;
  Expr row_;
};

// The pivot, and then the other.
std::array<Equation, 2> by_first_size(const Equation& upper, const Equation& lower) {
  const Entry swaps = abs(lower[0]) > abs(upper[0]);
  std::array<Equation, 2> ordered = {upper, lower};
  for (size_t i = 0; i < upper.size(); ++i) {
    ordered[0][i] = swaps.select(lower[i], upper[i]);
    ordered[1][i] = swaps.select(upper[i], lower[i]);
  }
  return ordered;
}

// What is left of each row before it meets the next: its two coefficients and its right-hand side.
using Remainders = std::array<TensorId, 3>;

Remainders eliminate(Pass pass) {
  const Entry zero = pass.number(0);
  const Equation left = {pass.carry(zero.like(1)), pass.carry(zero), zero, pass.carry(zero)};
  const auto [pivot, other] = by_first_size(left, pass.given(pass.row()));
  const Entry factor = other[0].equals(0).select(zero, other[0] / pivot[0]);
  pass.advance(left[0], other[1] - factor * pivot[1]);
  pass.advance(left[1], other[2] - factor * pivot[2]);
  pass.advance(left[3], other[3] - factor * pivot[3]);
  const Remainders remainders = {pass.store(left[0]), pass.store(left[1]), pass.store(left[3])};
  pass.finish();
  return remainders;
}

// The last row whose pivot is zero, from 1, or else 0.
TensorId find_statuses(const Builder& builder, const Type& type, TensorId below, TensorId firsts) {
  const int64_t rows = builder.shape_of(below).back();
  return builder.define(type, [&](Compute& compute, std::vector<Expr> indices) {
    Body& body = compute.body;
    const Expr row = compute.add_axis(rows, true);
    indices.push_back(row + 1);
    const Entry next(body, builder.graph.load(compute, below, indices, Condition::within(row + 1, rows)));
    indices.back() = row;
    indices.emplace_back(0);
    const Entry own(body, builder.graph.load(compute, firsts, indices));
    const Entry number(body, body.convert(body.index_value(row + 1), type.element));
    return compute.reduce(ScalarOp::kMaximum, max(abs(own), abs(next)).equals(0).select(number, own.integer(0)).id());
  });
}

// A failure starts as a NaN, which each row hands to the one before.
TensorId substitute_back(Pass pass, const Remainders& remainders, TensorId statuses) {
  const Entry zero = pass.number(0);
  const Entry nan = zero.like(std::numeric_limits<double>::quiet_NaN());
  const Entry next = pass.carry(pass.load_status(statuses).equals(0).select(zero, nan));
  const Entry later = pass.carry(zero);
  const Equation left = {pass.load(remainders[0]), pass.load(remainders[1]), zero, pass.load(remainders[2])};
  const Equation pivot = by_first_size(left, pass.given(pass.row() + 1))[0];
  pass.advance(next, (pivot[3] - pivot[2] * later - pivot[1] * next) / pivot[0]);
  pass.advance(later, next);
  const TensorId solutions = pass.store(next);
  pass.finish();
  return solutions;
}

}  // namespace

std::optional<std::vector<TensorId>> solve_tridiagonal(const Builder& builder, const Routine& routine,
                                                       std::span<const TensorId> operands) {
  constexpr int64_t kLeastSystems = 8;
  if (routine.name != "tridiagonal_solve" || routine.parameters[0] != 0) return std::nullopt;
  const TensorType& sides = routine.operands[kSides];
  const TensorType& statuses = routine.results.back();
  // The routine's loops already run along several right-hand sides, which share the factors there.
  if (is_complex(sides.element) || sides.shape.back() != 1 || sides.shape.end()[-2] < 2 ||
      statuses.element_count() < kLeastSystems || builder.graph.type_of(operands[kSides]).varies())
    return std::nullopt;
  const Remainders remainders = eliminate(Pass(builder, operands, false));
  const TensorId found = find_statuses(builder, statuses, operands[kBelow], remainders[0]);
  return std::vector{substitute_back(Pass(builder, operands, true), remainders, found), found};
}

}  // namespace steppe::ops
