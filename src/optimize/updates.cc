#include "optimize/updates.h"

namespace steppe::optimize {

using ir::TensorId;

std::vector<std::optional<TensorId>> find_updated_copies(const ir::Graph& graph) {
  std::vector<int> changes(graph.tensors.size());
  for (const ir::Node& node : graph.nodes) {
    const auto* control = std::get_if<ir::Control>(&node);
    const bool starts_loop = control != nullptr && control->kind == ir::Control::Kind::kLoop;
    for (TensorId tensor : starts_loop ? control->operands : writes_of(node)) ++changes[tensor];
  }
  std::vector<std::optional<TensorId>> copied(graph.nodes.size());
  for (size_t i = 0; i < copied.size(); ++i) {
    const auto* compute = std::get_if<ir::Compute>(&graph.nodes[i]);
    if (compute == nullptr || changes[compute->stores[0].tensor] == 1) continue;
    // Copying a few bytes costs nothing.
    constexpr int64_t kSmallBytes = 64;
    if (graph.type_of(compute->stores[0].tensor).byte_size() > kSmallBytes) copied[i] = copied_by(graph, *compute);
  }
  return copied;
}

}  // namespace steppe::optimize
