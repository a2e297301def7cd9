#include <algorithm>
#include <iterator>
#include <utility>

#include "optimize/passes.h"

namespace steppe::optimize {

ir::Graph make_tables_first(ir::Graph graph) {
  // They all live from the start, so together they must stay small.
  constexpr int64_t kMostBytes = 1 << 20;
  std::vector<int> writers(graph.tensors.size());
  for (const ir::Node& node : graph.nodes) {
    for (ir::TensorId tensor : writes_of(node)) ++writers[tensor];
    // What a branch hands on shares its memory with the other branches' values.
    if (!std::holds_alternative<ir::Control>(node)) continue;
    for (ir::TensorId tensor : reads_of(node)) ++writers[tensor];
  }
  std::vector<bool> is_table(graph.tensors.size());
  // As the scales of a normalization come from its parameters.
  constexpr int64_t kMostArgumentBytes = 16 << 10;
  for (ir::TensorId argument : graph.arguments) {
    const TensorType& type = graph.type_of(argument);
    is_table[argument] = type.shape.size() == 1 && type.byte_size() <= kMostArgumentBytes;
  }
  // One that is stored early could not take a donated argument's place.
  for (ir::TensorId result : graph.results) ++writers[result];
  const auto is_known = [&](ir::TensorId tensor) { return is_table[tensor] || graph.tensors[tensor].constant; };
  std::vector<ir::Node> others;
  int loops = 0;
  int64_t bytes_left = kMostBytes;
  for (ir::Node& node : std::exchange(graph.nodes, {})) {
    if (const auto* control = std::get_if<ir::Control>(&node))
      loops += int{control->kind == ir::Control::Kind::kLoop} - int{control->kind == ir::Control::Kind::kRepeat};
    const std::vector<ir::TensorId> written = writes_of(node);
    int64_t bytes = 0;
    for (ir::TensorId tensor : written) bytes += graph.type_of(tensor).byte_size();
    const bool moves = loops == 0 && std::holds_alternative<ir::Compute>(node) && bytes <= bytes_left &&
                       std::ranges::all_of(written, [&](ir::TensorId tensor) { return writers[tensor] == 1; }) &&
                       std::ranges::all_of(reads_of(node), is_known);
    for (ir::TensorId tensor : written) is_table[tensor] = moves;
    bytes_left -= moves ? bytes : 0;
    (moves ? graph.nodes : others).push_back(std::move(node));
  }
  std::ranges::move(others, std::back_inserter(graph.nodes));
  return graph;
}

}  // namespace steppe::optimize
