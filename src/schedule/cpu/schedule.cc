#include "schedule/cpu/schedule.h"

#include <algorithm>
#include <utility>

#include "base/jobs.h"
#include "schedule/cpu/coefficients.h"
#include "schedule/cpu/join_steps.h"
#include "schedule/cpu/planner.h"
#include "schedule/grouping/groups.h"
#include "schedule/launches/assemble.h"

namespace steppe::schedule::cpu {
namespace {

using ir::TensorId;

// How often a kernel in a loop is taken to run, when its code is weighed against its time. That tips the choice only
// for a small reduction.
int64_t runs_in_loop(const ir::Compute& flat) {
  constexpr double kTypicalTurns = 32;
  constexpr double kAmpleVolume = 4e6;
  return flat.reductions.empty() ? 1
                                 : static_cast<int64_t>(std::clamp(kAmpleVolume / flat.volume(), 1.0, kTypicalTurns));
}

struct PlannedGroup {
  std::vector<PlannedStep> steps;
  // The temporaries that its plan added. They are numbered on from the graph's tensors, as every other group's are.
  std::vector<ir::Tensor> temporaries;
};

// Only where the work is little more than reading them once. Then that decides which kernels are worth threads.
void mark_cold_arguments(ir::Graph& graph, const kernel::CpuTarget& target) {
  constexpr double kMostPointsPerByte = 2;
  double bytes = 0;
  for (TensorId argument : graph.arguments) bytes += static_cast<double>(graph.type_of(argument).byte_size());
  double points = 0;
  for (const ir::Node& node : graph.nodes) {
    if (const auto* compute = std::get_if<ir::Compute>(&node)) points += compute->volume();
  }
  if (bytes < 2 * static_cast<double>(target.own_l3_bytes() * target.l3_caches_in_use()) ||
      points > kMostPointsPerByte * bytes)
    return;
  for (TensorId argument : graph.arguments) graph.tensors[argument].is_cold = true;
  for (ir::Tensor& tensor : graph.tensors) tensor.is_cold |= tensor.is_fixed;
}

std::vector<Group> groups_of(ir::Graph& graph, const Planning& planning) {
  mark_cold_arguments(graph, planning.target);
  return form_groups(graph, machine_of(planning.target),
                     {planning.forced_tile_side, planning.forced_algorithm.has_value()});
}

const ir::Compute* compute_of(const Group& group) {
  return std::get_if<ir::Compute>(std::get_if<ir::Node>(&group.work));
}

// Each thread adds temporaries to a table of its own.
std::vector<PlannedGroup> plan_groups(const ir::Graph& graph, std::span<Group> groups, const Planning& planning) {
  std::vector<PlannedGroup> planned(groups.size());
  Jobs jobs(groups.size());
  const auto work = [&](int /*worker*/) {
    if (jobs.are_taken()) return;
    ir::Graph own{.tensors = graph.tensors, .typical_sizes = graph.typical_sizes};
    ComputePlanner planner(own, planning);
    jobs.drain([&](size_t i) {
      Group& group = groups[i];
      auto& [steps, temporaries] = planned[i];
      if (const auto* chain = std::get_if<SlicedChain>(&group.work)) {
        steps.emplace_back(planner.plan(*chain, group.summaries));
      } else if (const ir::Compute* flat = compute_of(group)) {
        steps = planner.plan(*flat, group.summaries[0], group.is_in_loop ? runs_in_loop(*flat) : 1);
      } else {
        steps.push_back(step_of(graph, std::get<ir::Node>(std::move(group.work))));
      }
      temporaries.assign(own.tensors.begin() + std::ssize(graph.tensors), own.tensors.end());
      own.tensors.resize(graph.tensors.size());
    });
  };
  const int threads = static_cast<int>(std::min<size_t>(groups.size(), planning.target.threads));
  if (threads > 1 && planning.share_work) {
    planning.share_work(threads, work);
  } else {
    work(0);
  }
  return planned;
}

}  // namespace

Machine machine_of(const kernel::CpuTarget& target) {
  // For a line from the third level, with no arithmetic to hide it.
  constexpr double kSharedLineCycles = 3;
  const Coefficients& costs = coefficients_for(target);
  const auto shared_bytes = static_cast<double>(target.own_l3_bytes() * target.l3_caches_in_use());
  return {.vector_bytes = target.vector_bytes,
          .vector_registers = target.vector_registers,
          .vectors_per_cycle = target.multiply_adds_per_cycle,
          .own_cache = {static_cast<double>(target.l2_bytes), kSharedLineCycles},
          .shared_cache = {shared_bytes, costs.memory.line, costs.from_l3},
          .threads = target.threads,
          // With two threads, saving them showed no gain.
          .barrier_cycles = target.threads > 2 ? costs.barrier_among(target.threads) : 0,
          .dots = target.dots & kernel::kVectorDots};
}

Schedule schedule_graph(ir::Graph graph, const Planning& planning) {
  std::vector<Group> groups = groups_of(graph, planning);
  const auto known = static_cast<TensorId>(graph.tensors.size());
  std::vector<PlannedStep> steps;
  for (PlannedGroup& group : plan_groups(graph, groups, planning)) {
    const auto added = static_cast<TensorId>(graph.tensors.size()) - known;
    for (const ir::Tensor& tensor : group.temporaries) graph.add_tensor(tensor.type);
    for (PlannedStep& step : group.steps) {
      for (TensorId* tensor : tensors_of(step)) *tensor += *tensor >= known ? added : 0;
      steps.push_back(std::move(step));
    }
  }
  return assemble(graph, join_small_steps(graph, std::move(steps)));
}

std::vector<Site> list_sites(ir::Graph graph, const Planning& planning) {
  std::vector<Group> groups = groups_of(graph, planning);
  const std::vector<PlannedGroup> planned = plan_groups(graph, groups, planning);
  std::vector<Site> sites;
  for (size_t i = 0; i < groups.size(); ++i) {
    const ir::Compute* flat = compute_of(groups[i]);
    if (flat != nullptr && !is_setup(planned[i].steps.back())) sites.push_back({*flat, cycles_of(planned[i].steps)});
  }
  return sites;
}

}  // namespace steppe::schedule::cpu
