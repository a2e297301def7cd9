#include "schedule/launches/planned_step.h"

namespace steppe::schedule {

using ir::TensorId;

TensorId LoweredLaunch::add_scratch(int64_t bytes) {
  const auto tensor = -1 - static_cast<TensorId>(scratch_offsets.size());
  scratch_offsets[tensor] = scratch_bytes;
  scratch_bytes += round_up(bytes, kLineBytes);
  return tensor;
}

void LoweredLaunch::adopt_scratch(LoweredLaunch& other) {
  const auto earlier = static_cast<TensorId>(scratch_offsets.size());
  for (const auto& [tensor, offset] : other.scratch_offsets) scratch_offsets[tensor - earlier] = scratch_bytes + offset;
  scratch_bytes += other.scratch_bytes;
  for (EmittedStage& stage : other.code) {
    for (TensorId& tensor : stage.tensors) tensor -= is_scratch(tensor) ? earlier : 0;
  }
}

std::vector<TensorId*> tensors_of(PlannedStep& step) {
  std::vector<TensorId*> all;
  const auto add = [&](std::vector<TensorId>& tensors) {
    for (TensorId& tensor : tensors) all.push_back(&tensor);
  };
  if (auto* launch = std::get_if<PlannedLaunch>(&step)) {
    for (EmittedStage& nest : launch->lowered.code) add(nest.tensors);
  } else if (auto* planned = std::get_if<PlannedCall>(&step)) {
    add(planned->call.operands);
    add(planned->call.results);
  } else {
    add(std::get<ir::Control>(step).operands);
  }
  return all;
}

PlannedStep step_of(const ir::Graph& graph, ir::Node node) {
  if (auto* call = std::get_if<ir::Call>(&node)) {
    return PlannedCall{.call = {std::move(call->routine), graph.storages_of(call->operands),
                                graph.storages_of(call->results), call->source, std::move(call->varying_types)},
                       .is_setup = !call->results.empty() && graph.tensors[call->results[0]].is_fixed};
  }
  auto& [kind, operands, results, source, turns] = std::get<ir::Control>(node);
  operands.resize(kind == ir::Control::Kind::kTest || kind == ir::Control::Kind::kCase ? 1 : 0);
  return ir::Control{kind, graph.storages_of(operands), {}, source, turns};
}

}  // namespace steppe::schedule
