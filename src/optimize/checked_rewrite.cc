#include "optimize/checked_rewrite.h"

#include <utility>

namespace steppe::optimize {

using ir::Compute;
using ir::ScalarId;
using ir::TensorId;

Compute storing_apart(ir::Graph& graph, Compute compute, std::span<const ScalarId> values) {
  std::vector<int64_t> shape;
  std::vector<ir::Expr> indices;
  for (int i = 0; i < compute.axis_count(); ++i) {
    if (!compute.axes[i].is_reduction) indices.push_back(index::axis(i, shape.emplace_back(compute.axes[i].extent)));
  }
  compute.stores.clear();
  for (ScalarId value : values)
    compute.stores.push_back({graph.add_tensor({compute.body[value].type, shape}), indices, {}, value});
  return change_axes(compute, compute.axes, compute.variables());
}

void add_checked(ir::Graph& graph, const Compute& compute, std::span<const ScalarId> values, TensorId fails,
                 const std::function<std::vector<TensorId>()>& add_rewritten) {
  using enum ir::Control::Kind;
  const ir::Source& source = compute.sources[0];
  graph.nodes.emplace_back(ir::Control{kCase, {fails}, {}, source});
  std::vector<TensorId> chosen = add_rewritten();
  graph.nodes.emplace_back(ir::Control{kElse, chosen, {}, source});
  graph.add(storing_apart(graph, compute, values));
  for (TensorId& tensor : chosen) tensor = graph.add_tensor(graph.type_of(tensor));
  graph.nodes.emplace_back(ir::Control{kEnd, writes_of(graph.nodes.back()), chosen, source});

  Compute finish{.sources = compute.sources};
  std::vector<ir::Expr> axes;
  axes.reserve(compute.axes.size());
  for (const ir::Axis& axis : compute.axes) axes.push_back(axis.is_reduction ? 0 : finish.add_axis(axis));
  ir::BodyCopier copy(compute.body, finish.body, std::move(axes));
  for (size_t i = 0; i < values.size(); ++i) copy.replace(values[i], graph.load(finish, chosen[i], finish.variables()));
  copy_stores(compute, finish, copy);
  graph.add(finish);
}

ScalarId exceeds_anywhere(Compute& compute, ScalarId value, double limit) {
  using enum ScalarOp;
  ir::Body& body = compute.body;
  const ScalarId bound = body.number(body[value].type, limit);
  const ScalarId is_within = body.apply(kLessEqual, {body.apply(kAbs, {value}), bound});
  return compute.reduce(kMaximum, body.convert(body.apply(kNot, {is_within}), ElementType::kInt32));
}

}  // namespace steppe::optimize
