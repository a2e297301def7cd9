#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "ir/compute.h"

namespace steppe::ir {

struct Tensor {
  TensorType type;
  std::shared_ptr<const std::vector<std::byte>> constant;  // row-major elements, if it is one
};

// Each element of a computed tensor is stored once, by one of the computes before its first reader. Empty tensors
// are neither stored nor loaded.
struct Graph {
  std::vector<Tensor> tensors;
  std::vector<Compute> computes;
  std::vector<TensorId> arguments;
  std::vector<TensorId> results;  // computed, and all different

  TensorId add_tensor(TensorType type);
  const TensorType& type_of(TensorId tensor) const { return tensors[tensor].type; }

  // Adds a compute, less the scalars and reductions that its stores do not need.
  void add(const Compute& compute);
  // Adds a compute that stores `value` at `indices` of a new tensor.
  TensorId define(TensorType type, Compute compute, std::vector<Expr> indices, ScalarId value);

  ScalarId load(Compute& compute, TensorId tensor, std::vector<Expr> indices, Condition guard = {}) const;
};

// Throws InternalError unless the graph keeps the rules that its types state.
void verify(const Graph& graph);

std::string to_string(const Compute& compute);
std::string to_string(const Graph& graph);

}  // namespace steppe::ir
