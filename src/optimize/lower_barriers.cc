#include <utility>

#include "optimize/passes.h"

namespace steppe::optimize {

ir::Graph lower_barriers(ir::Graph graph) {
  for (ir::Node& node : std::exchange(graph.nodes, {})) {
    const auto* call = std::get_if<ir::Call>(&node);
    if (call == nullptr || call->routine.name != "barrier") {
      graph.nodes.push_back(std::move(node));
      continue;
    }
    for (size_t i = 0; i < call->operands.size(); ++i)
      graph.add_copy(call->operands[i], call->results[i], call->source);
  }
  return graph;
}

}  // namespace steppe::optimize
