#include "schedule/planned_step.h"

namespace steppe::schedule {

PlannedStep step_of(const ir::Graph& graph, ir::Node node) {
  if (auto* call = std::get_if<ir::Call>(&node)) {
    return PlannedCall{.call = {std::move(call->routine), graph.storages_of(call->operands),
                                graph.storages_of(call->results), call->source, std::move(call->varying_types)},
                       .is_setup = !call->results.empty() && graph.tensors[call->results[0]].is_fixed};
  }
  auto& [kind, operands, results, source] = std::get<ir::Control>(node);
  operands.resize(kind == ir::Control::Kind::kTest || kind == ir::Control::Kind::kCase ? 1 : 0);
  return ir::Control{kind, graph.storages_of(operands), {}, source};
}

}  // namespace steppe::schedule
