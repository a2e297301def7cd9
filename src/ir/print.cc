#include <fmt/format.h>

#include <array>

#include "ir/graph.h"

namespace steppe::ir {
namespace {

std::string element_text(TensorId tensor, const std::vector<Expr>& indices, const Condition& guard,
                         const Shifts& shifts) {
  std::vector<std::string> parts;
  parts.reserve(indices.size());
  for (const Expr& expr : indices) parts.push_back(to_string(expr));
  for (const auto& [dimension, shift] : shifts) parts[dimension] += fmt::format(" + %{}", shift);
  return fmt::format("t{}[{}]{}{}", tensor, fmt::join(parts, ", "), guard.always() ? "" : " if ", to_string(guard));
}

std::string node_text(const Node& node) {
  if (const auto* compute = std::get_if<Compute>(&node)) return to_string(*compute);
  constexpr std::array kControls{"loop", "test", "repeat", "case", "else", "end"};
  const auto* call = std::get_if<Call>(&node);
  return fmt::format(
      "{} [{}] -> [{}]\n",
      call != nullptr ? call->routine.name : kControls.at(static_cast<size_t>(std::get<Control>(node).kind)),
      fmt::join(reads_of(node), ", "), fmt::join(writes_of(node), ", "));
}

std::string scalar_text(const Scalar& scalar) {
  switch (scalar.kind) {
    case Scalar::Kind::kConstant: return fmt::format("{:#x}", scalar.bits);
    case Scalar::Kind::kIndex: return to_string(scalar.indices[0]);
    case Scalar::Kind::kHolds: return to_string(scalar.guard);
    case Scalar::Kind::kLoad: return element_text(scalar.source, scalar.indices, scalar.guard, scalar.shifts());
    case Scalar::Kind::kReduced: return fmt::format("r{}", scalar.source);
    case Scalar::Kind::kArithmetic: break;
  }
  return fmt::format("{} %{}", name_of(scalar.op), fmt::join(scalar.operands, ", %"));
}

}  // namespace

std::string to_string(const Compute& compute) {
  std::string text = "compute";
  for (int i = 0; i < compute.axis_count(); ++i) {
    const auto& [extent, is_reduction, is_sequential, size] = compute.axes[i];
    text += fmt::format(" {}i{}:{}",
                        is_reduction    ? "reduce "
                        : is_sequential ? "sequential "
                                        : "",
                        i, size ? to_string(*size) : std::to_string(extent));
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
    text += fmt::format("  store %{} to {}{}\n", store.value,
                        element_text(store.tensor, store.indices, store.guard, store.shifts),
                        store.predicate ? fmt::format(" where %{}", *store.predicate) : "");
  }
  return text;
}

std::string to_string(const Graph& graph) {
  std::string text;
  for (TensorId argument : graph.arguments) {
    text += fmt::format("argument t{}: {}\n", argument, to_string(graph.type_of(argument)));
  }
  for (const Node& node : graph.nodes) text += node_text(node);
  for (TensorId tensor = 0; tensor < std::ssize(graph.tensors); ++tensor) {
    const TensorId storage = graph.tensors[tensor].storage;
    if (storage != tensor) text += fmt::format("t{} lies in t{}\n", tensor, storage);
  }
  for (TensorId result : graph.results)
    text += fmt::format("result t{}: {}\n", result, to_string(graph.type_of(result)));
  return text;
}

}  // namespace steppe::ir
