#include <bit>
#include <utility>

#include "ir/graph.h"

namespace steppe::ir {
namespace {

void verify_arithmetic(const Body& body, const Scalar& scalar) {
  STEPPE_INVARIANT(std::cmp_equal(scalar.operands.size(), operand_count(scalar.op)));
  if (scalar.op == ScalarOp::kConvert) return;
  const ElementType type = body[scalar.operands.back()].type;
  if (scalar.op == ScalarOp::kBitcast) {
    STEPPE_INVARIANT(size_of(type) == size_of(scalar.type));
    return;
  }
  const bool is_select = scalar.op == ScalarOp::kSelect;
  STEPPE_INVARIANT(is_select || !is_narrow_float(type));
  STEPPE_INVARIANT(scalar.type == (is_comparison(scalar.op) ? ElementType::kBool : type));
  for (size_t i = 0; i < scalar.operands.size(); ++i) {
    STEPPE_INVARIANT(body[scalar.operands[i]].type == (is_select && i == 0 ? ElementType::kBool : type));
  }
}

void verify_access(const TensorType& tensor, ElementType element, const std::vector<Expr>& indices) {
  STEPPE_INVARIANT(tensor.element == element);
  STEPPE_INVARIANT(tensor.shape.size() == indices.size());
  STEPPE_INVARIANT(tensor.element_count() > 0);
}

void verify_compute(const Graph& graph, const Compute& compute) {
  const Body& body = compute.body;
  for (const Axis& axis : compute.axes) STEPPE_INVARIANT(axis.extent > 1);
  for_each_expr(compute,
                [&](const Expr& expr) { STEPPE_INVARIANT(expr.axes() < index::axis_bit(compute.axis_count())); });
  for (ScalarId id : body.needed_by(compute.roots())) {
    const Scalar& scalar = body[id];
    if (scalar.kind == Scalar::Kind::kArithmetic) verify_arithmetic(body, scalar);
    if (scalar.kind == Scalar::Kind::kReduced) {
      STEPPE_INVARIANT(scalar.type == body[compute.reductions.at(scalar.source).term].type);
    }
    if (scalar.kind == Scalar::Kind::kLoad) {
      STEPPE_INVARIANT(std::popcount(scalar.bits) == std::ssize(scalar.operands));
      verify_access(graph.type_of(scalar.source), scalar.type, scalar.indices);
    }
  }
  STEPPE_INVARIANT(!compute.stores.empty());
  for (const Store& store : compute.stores) {
    verify_access(graph.type_of(store.tensor), body[store.value].type, store.indices);
    for (const Expr& expr : store.indices)
      STEPPE_INVARIANT(compute.is_scan() || (expr.axes() & compute.reduction_axes()) == 0);
    STEPPE_INVARIANT(store.is_plain() || compute.reductions.empty());
  }
}

}  // namespace

void verify(const Graph& graph) {
  std::vector<bool> is_defined(graph.tensors.size());
  const auto define = [&](TensorId tensor) { is_defined[graph.tensors[tensor].storage] = true; };
  const auto require = [&](TensorId tensor) {
    const TensorId storage = graph.tensors[tensor].storage;
    STEPPE_INVARIANT(is_defined[storage] || graph.tensors[storage].constant ||
                     graph.type_of(tensor).element_count() == 0);
  };
  for (TensorId argument : graph.arguments) define(argument);
  int depth = 0;
  for (const Node& node : graph.nodes) {
    if (const auto* compute = std::get_if<Compute>(&node)) verify_compute(graph, *compute);
    if (const auto* control = std::get_if<Control>(&node)) depth += control->depth_change();
    for (TensorId tensor : reads_of(node)) require(tensor);
    for (TensorId tensor : writes_of(node)) define(tensor);
  }
  STEPPE_INVARIANT(depth == 0);
  for (TensorId result : graph.results) require(result);
}

}  // namespace steppe::ir
