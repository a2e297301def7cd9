#include <fmt/format.h>

#include "ir/graph.h"

namespace steppe::ir {
namespace {

std::string element_text(TensorId tensor, const std::vector<Expr>& indices, const Condition& guard) {
  std::vector<std::string> parts;
  parts.reserve(indices.size());
  for (const Expr& expr : indices) parts.push_back(to_string(expr));
  return fmt::format("t{}[{}]{}{}", tensor, fmt::join(parts, ", "), guard.always() ? "" : " if ", to_string(guard));
}

std::string scalar_text(const Scalar& scalar) {
  switch (scalar.kind) {
    case Scalar::Kind::kConstant: return fmt::format("{:#x}", scalar.bits);
    case Scalar::Kind::kIndex: return to_string(scalar.indices[0]);
    case Scalar::Kind::kHolds: return to_string(scalar.guard);
    case Scalar::Kind::kLoad: return element_text(scalar.source, scalar.indices, scalar.guard);
    case Scalar::Kind::kReduced: return fmt::format("r{}", scalar.source);
    case Scalar::Kind::kArithmetic: break;
  }
  return fmt::format("{} %{}", name_of(scalar.op), fmt::join(scalar.operands, ", %"));
}

}  // namespace

std::string to_string(const Compute& compute) {
  std::string text = "compute";
  for (int i = 0; i < compute.axis_count(); ++i) {
    text += fmt::format(" {}i{}:{}", compute.axes[i].is_reduction ? "reduce " : "", i, compute.axes[i].extent);
  }
  text += '\n';
  if (!compute.domain.always()) text += fmt::format("  domain {}\n", to_string(compute.domain));
  if (!compute.unpadded.always()) text += fmt::format("  unpadded {}\n", to_string(compute.unpadded));
  for (ScalarId id : compute.body.needed_by(compute.roots())) {
    text += fmt::format("  %{}: {} = {}\n", id, short_name(compute.body[id].type), scalar_text(compute.body[id]));
  }
  for (size_t i = 0; i < compute.reductions.size(); ++i) {
    const auto& [combiner, term, initial] = compute.reductions[i];
    text += fmt::format("  r{} = {} %{} from %{}\n", i, combiner ? name_of(*combiner) : "fold", term, initial);
  }
  for (const Store& store : compute.stores) {
    text += fmt::format("  store %{} to {}\n", store.value, element_text(store.tensor, store.indices, store.guard));
  }
  return text;
}

std::string to_string(const Graph& graph) {
  std::string text;
  for (TensorId argument : graph.arguments) {
    text += fmt::format("argument t{}: {}\n", argument, to_string(graph.type_of(argument)));
  }
  for (const Compute& compute : graph.computes) text += to_string(compute);
  for (TensorId result : graph.results)
    text += fmt::format("result t{}: {}\n", result, to_string(graph.type_of(result)));
  return text;
}

}  // namespace steppe::ir
