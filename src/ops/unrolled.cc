#include "ops/unrolled.h"

#include <limits>

namespace steppe::ops {

Unrolled::Unrolled(const Builder& builder, const Routine& routine, std::span<const TensorId> operands,
                   std::span<const Type> results)
    : builder_(builder),
      routine_(routine),
      operands_(operands),
      compute_(builder.start()),
      status_type_(results.back()),
      batch_(compute_.add_axes(status_type_.shape)),
      results_(builder.add_tensors(results.first(results.size() - 1))) {}

std::vector<Expr> Unrolled::in_batch(const std::vector<Expr>& place) const {
  std::vector<Expr> indices = batch_;
  indices.insert(indices.end(), place.begin(), place.end());
  return indices;
}

Entry Unrolled::load(int operand, const std::vector<Expr>& place) {
  return {compute_.body, builder_.graph.load(compute_, operands_[operand], in_batch(place))};
}

Entries Unrolled::vector(int operand) {
  Entries entries;
  for (int i = 0; i < operand_size(operand, 0); ++i) entries.push_back(load(operand, {i}));
  return entries;
}

Rows Unrolled::matrix(int operand, bool is_transposed) {
  Rows rows(operand_size(operand, is_transposed ? 1 : 0));
  for (int i = 0; i < operand_size(operand, 0); ++i) {
    for (int j = 0; j < operand_size(operand, 1); ++j) rows[is_transposed ? j : i].push_back(load(operand, {i, j}));
  }
  return rows;
}

void Unrolled::store(int result, const std::vector<Expr>& place, Entry value) {
  if (status_) value = status_->equals(0).select(value, value.like(std::numeric_limits<double>::quiet_NaN()));
  compute_.stores.push_back({results_[result], in_batch(place), {}, value.id()});
}

void Unrolled::store(int result, const Entries& vector) {
  for (int i = 0; i < std::ssize(vector); ++i) store(result, {i}, vector[i]);
}

void Unrolled::store(int result, const Rows& matrix, bool is_transposed) {
  for (int i = 0; i < std::ssize(matrix); ++i) {
    for (int j = 0; j < std::ssize(matrix[i]); ++j)
      store(result, {is_transposed ? j : i, is_transposed ? i : j}, matrix[i][j]);
  }
}

void Unrolled::set_status(Entry status) { status_ = status; }

std::vector<TensorId> Unrolled::finish() && {
  const Type& type = status_type_;
  const auto zero = [&](Compute& compute, const auto&) { return compute.body.constant(type.element, 0); };
  results_.push_back(status_ ? builder_.graph.add_tensor(type) : builder_.define(type, zero));
  if (status_) compute_.stores.push_back({results_.back(), batch_, {}, status_->id()});
  builder_.graph.add(compute_);
  return std::move(results_);
}

}  // namespace steppe::ops
