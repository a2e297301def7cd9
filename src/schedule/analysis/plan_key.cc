#include "schedule/analysis/plan_key.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "base/hash.h"

namespace steppe::schedule {

PlanKey::PlanKey(const ir::Graph& graph, const ir::Compute& flat, std::vector<int64_t> settings)
    : numbers_(std::move(settings)) {
  const auto append = [&](std::initializer_list<int64_t> more) { numbers_.insert(numbers_.end(), more); };
  append({std::ssize(numbers_), flat.axis_count(), flat.body.size(), std::ssize(flat.reductions),
          std::ssize(flat.stores)});
  for (const ir::Axis& axis : flat.axes) {
    append({axis.extent, int{axis.is_reduction}, int{axis.is_sequential}, axis.size ? axis.typical() : 0});
    if (axis.size) exprs_.push_back(*axis.size);
  }
  for (const ir::Scalar& scalar : flat.body.scalars()) {
    append({static_cast<int64_t>(scalar.kind), static_cast<int64_t>(scalar.type), static_cast<int64_t>(scalar.op),
            static_cast<int64_t>(scalar.bits),
            scalar.kind == ir::Scalar::Kind::kLoad ? number_of(scalar.source) : scalar.source,
            std::ssize(scalar.operands), std::ssize(scalar.indices)});
    numbers_.insert(numbers_.end(), scalar.operands.begin(), scalar.operands.end());
    exprs_.insert(exprs_.end(), scalar.indices.begin(), scalar.indices.end());
    add(scalar.guard);
  }
  add(flat.domain);
  add(flat.unpadded);
  for (const auto& [combiner, term, initial] : flat.reductions)
    append({combiner ? static_cast<int64_t>(*combiner) : -1, term, initial});
  for (const ir::Store& store : flat.stores) {
    append({number_of(store.tensor), store.value, store.predicate.value_or(-1),
            store.shifts.empty() ? -1 : store.shifts.at(0)});
    exprs_.push_back(store.indices[0]);
    add(store.guard);
  }
  for (ir::TensorId id : tensors_) {
    const ir::Tensor& tensor = graph.tensors[id];
    append({tensor.type.element_count(), static_cast<int64_t>(tensor.type.element),
            std::bit_cast<int64_t>(static_cast<double>(tensor.values.low)),
            std::bit_cast<int64_t>(static_cast<double>(tensor.values.high)), int{tensor.values.may_be_nan},
            int{tensor.is_fixed}, int{tensor.is_cold}, int{tensor.type.varies()}});
    if (tensor.type.varies()) exprs_.push_back(tensor.type.count());
  }
  for (int64_t number : numbers_) hash_ = hash_combine(hash_, number);
  for (const ir::Expr& expr : exprs_) hash_ = hash_combine(hash_, expr.hash());
}

int64_t PlanKey::number_of(ir::TensorId tensor) {
  const int64_t number = std::ranges::find(tensors_, tensor) - tensors_.begin();
  if (number == std::ssize(tensors_)) tensors_.push_back(tensor);
  return number;
}

void PlanKey::add(const ir::Condition& condition) {
  numbers_.push_back(std::ssize(condition.margins()));
  exprs_.insert(exprs_.end(), condition.margins().begin(), condition.margins().end());
}

std::string PlanKey::text() const {
  std::string text = fmt::format("{}", fmt::join(numbers_, " "));
  for (const ir::Expr& expr : exprs_) text += ";" + to_string(expr);
  return text;
}

bool PlanKey::operator==(const PlanKey& other) const { return numbers_ == other.numbers_ && exprs_ == other.exprs_; }

}  // namespace steppe::schedule
