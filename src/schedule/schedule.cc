#include "schedule/schedule.h"

#include <algorithm>
#include <utility>

#include "schedule/assemble.h"
#include "schedule/cpu/describe.h"
#include "schedule/flatten.h"
#include "schedule/join_steps.h"

namespace steppe::schedule {
namespace {

// Gives two launches where threads share a reduction.
void plan_kernel(ir::Graph& graph, const ir::Compute& compute, const kernel::CpuTarget& target,
                 const PlanChooser& choose, std::vector<PlannedStep>& steps) {
  std::optional<ir::Compute> flat = flatten(graph, compute);
  for (bool is_first = true; flat; is_first = false) {
    const std::vector<cpu::Problem> problems = cpu::problems_of(graph, *flat, target);
    std::vector<std::vector<cpu::Candidate>> rankings;
    rankings.reserve(problems.size());
    for (const cpu::Problem& problem : problems) rankings.push_back(choose(problem, is_first));
    const auto best = std::ranges::min_element(rankings, {}, [](const auto& ranking) { return ranking[0].cost.score; });
    const cpu::Problem& problem = problems[best - rankings.begin()];
    const cpu::Candidate& chosen = best->front();
    PlannedLaunch launch{cpu::lower(graph, problem, chosen), chosen.cost.cycles, flat->axes.empty()};
    if (is_first) {
      launch.report = {.sources = compute.sources,
                       .schedule = cpu::describe(problem, *best, launch.lowered),
                       .operations = cpu::count_operations(compute),
                       .bytes = problem.bytes};
      for (const ir::Store& store : compute.stores) launch.report->results.push_back(graph.type_of(store.tensor));
    }
    flat = std::exchange(launch.lowered.combination, std::nullopt);
    steps.emplace_back(std::move(launch));
  }
}

}  // namespace

Schedule schedule_graph(ir::Graph graph, const kernel::CpuTarget& target, const PlanChooser& choose) {
  const auto storages_of = [&](std::vector<ir::TensorId> tensors) {
    for (ir::TensorId& tensor : tensors) tensor = graph.tensors[tensor].storage;
    return tensors;
  };
  std::vector<PlannedStep> steps;
  for (ir::Node& node : std::exchange(graph.nodes, {})) {
    if (auto* call = std::get_if<ir::Call>(&node)) {
      steps.emplace_back(
          ir::Call{std::move(call->routine), storages_of(call->operands), storages_of(call->results), call->source});
    } else if (auto* control = std::get_if<ir::Control>(&node)) {
      control->operands.resize(
          control->kind == ir::Control::Kind::kTest || control->kind == ir::Control::Kind::kCase ? 1 : 0);
      steps.emplace_back(ir::Control{control->kind, storages_of(control->operands), {}, control->source});
    } else {
      plan_kernel(graph, std::get<ir::Compute>(node), target, choose, steps);
    }
  }
  return assemble(graph, join_small_steps(graph, std::move(steps)));
}

}  // namespace steppe::schedule
