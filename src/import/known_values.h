// Finds an op that was imported before with the same operands, so that its result is computed once.
#pragma once

#include <optional>
#include <unordered_map>

#include "ir/graph.h"
#include "stablehlo/op_list.h"

namespace steppe::import {

class KnownValues {
 public:
  // For an op with one result, no regions and no effect. The op must outlive this.
  struct Key {
    const stablehlo::Op* op;
    ir::Type result;
    std::vector<ir::TensorId> operands;

    bool operator==(const Key& other) const;
  };

  std::optional<ir::TensorId> find(const Key& key) const;
  void add(Key key, ir::TensorId tensor);

  // What a loop or a branch computes is forgotten when it ends.
  size_t size() const { return in_order_.size(); }
  void forget_after(size_t size);

 private:
  struct Hash {
    size_t operator()(const Key& key) const;
  };

  std::unordered_map<Key, ir::TensorId, Hash> tensors_;
  std::vector<const Key*> in_order_;
};

}  // namespace steppe::import
