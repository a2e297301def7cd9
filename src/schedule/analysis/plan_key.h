#pragma once

#include "ir/graph.h"

namespace steppe::schedule {

// All that planning sees of a flat compute, with its tensors numbered in order.
class PlanKey {
 public:
  // `settings` are whatever else the plan depends on.
  PlanKey(const ir::Graph& graph, const ir::Compute& flat, std::vector<int64_t> settings);

  const std::vector<ir::TensorId>& tensors() const { return tensors_; }
  uint64_t hash() const { return hash_; }
  // The same in every process.
  std::string text() const;
  bool operator==(const PlanKey& other) const;

 private:
  int64_t number_of(ir::TensorId tensor);
  void add(const ir::Condition& condition);

  std::vector<ir::TensorId> tensors_;
  std::vector<int64_t> numbers_;
  std::vector<ir::Expr> exprs_;
  uint64_t hash_ = 0;
};

}  // namespace steppe::schedule
