// Tensor ops as computes, for every front end. Callers have checked shapes and attributes.
#pragma once

#include <functional>
#include <span>

#include "index/coverage.h"
#include "ir/graph.h"

namespace steppe::ops {

using ir::Body;
using ir::Compute;
using ir::Condition;
using ir::Expr;
using ir::ScalarId;
using ir::Shifts;
using ir::TensorId;
using ir::Type;

using Integers = std::span<const int64_t>;
using Sizes = std::span<const Expr>;

// Where some axes, which walk a tensor of this type, lie within its sizes.
inline Condition within(const std::vector<Expr>& indices, const Type& type) {
  Condition inside;
  for (size_t i = 0; i < indices.size() && type.varies(); ++i) inside &= Condition::within(indices[i], type.size(i));
  return inside;
}

// Arithmetic on single elements, such as a reduction's region does.
using RegionFunction = std::function<std::vector<ScalarId>(Compute&, const std::vector<ScalarId>& arguments)>;

// Adds the computes of one source op to a graph.
struct Builder {
  ir::Graph& graph;
  ir::Source source;

  Compute start() const { return {.sources = {source}}; }
  const std::vector<int64_t>& shape_of(TensorId tensor) const { return graph.type_of(tensor).shape; }
  Expr size_of(TensorId tensor, size_t dimension) const { return graph.type_of(tensor).size(dimension); }

  // For work that cannot take a size that varies.
  int64_t fixed(const Expr& size, std::string_view what) const {
    if (size.is_constant()) return size.offset();
    throw index::FixedSizesNeeded(size.sizes(), fmt::format("{} needs {} to be fixed", source.op, what));
  }

  // A tensor given element by element. `element` is not called for an empty one.
  TensorId define(const Type& type,
                  const std::function<ScalarId(Compute&, const std::vector<Expr>& indices)>& element) const {
    if (type.element_count() == 0) return graph.add_tensor(type);
    Compute compute = start();
    std::vector<Expr> indices = compute.add_axes(type.shape);
    const ScalarId value = element(compute, indices);
    return graph.define(type, std::move(compute), std::move(indices), value);
  }

  TensorId copy(TensorId tensor) const {
    const TensorId result = graph.add_tensor(graph.type_of(tensor));
    graph.add_copy(tensor, result, source);
    return result;
  }

  std::vector<TensorId> add_tensors(std::span<const Type> types) const {
    std::vector<TensorId> tensors;
    for (const Type& type : types) tensors.push_back(graph.add_tensor(type));
    return tensors;
  }
};

}  // namespace steppe::ops
