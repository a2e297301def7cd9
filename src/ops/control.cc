#include "ops/control.h"

namespace steppe::ops {
namespace {

using Kind = ir::Control::Kind;

// Copies that turn out not to be needed go when tensors are given their memory.
Tensors copies_of(const Builder& builder, Tensors tensors) {
  for (TensorId& tensor : tensors) tensor = builder.copy(tensor);
  return tensors;
}

Tensors tensors_like(const Builder& builder, Tensors tensors) {
  for (TensorId& tensor : tensors) tensor = builder.graph.add_tensor(builder.graph.type_of(tensor));
  return tensors;
}

Tensors add_control(const Builder& builder, Kind kind, Tensors operands, Tensors results = {}) {
  builder.graph.nodes.emplace_back(ir::Control{kind, std::move(operands), results, builder.source});
  return results;
}

}  // namespace

Tensors loop(const Builder& builder, const Tensors& first, const std::function<TensorId(const Tensors&)>& test,
             const std::function<Tensors(const Tensors&)>& body, std::optional<int64_t> turns) {
  const Tensors variables = add_control(builder, Kind::kLoop, copies_of(builder, first), tensors_like(builder, first));
  Tensors tested = variables;
  tested.insert(tested.begin(), test(variables));
  builder.graph.nodes.emplace_back(ir::Control{Kind::kTest, std::move(tested), {}, builder.source, turns});
  return add_control(builder, Kind::kRepeat, copies_of(builder, body(variables)), tensors_like(builder, first));
}

Tensors choose(const Builder& builder, TensorId index, size_t branches, const std::function<Tensors(size_t)>& branch) {
  add_control(builder, Kind::kCase, {index});
  for (size_t i = 0; i + 1 < branches; ++i) add_control(builder, Kind::kElse, copies_of(builder, branch(i)));
  const Tensors last = copies_of(builder, branch(branches - 1));
  return add_control(builder, Kind::kEnd, last, tensors_like(builder, last));
}

Tensors barrier(const Builder& builder, const Tensors& operands) {
  const Tensors results = tensors_like(builder, operands);
  builder.graph.nodes.emplace_back(ir::Call{{.name = "barrier"}, operands, results, builder.source});
  return results;
}

}  // namespace steppe::ops
