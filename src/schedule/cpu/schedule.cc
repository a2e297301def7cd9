#include "schedule/schedule.h"

#include <algorithm>
#include <utility>

#include "base/jobs.h"
#include "schedule/assemble.h"
#include "schedule/cpu/planner.h"
#include "schedule/flatten.h"
#include "schedule/join_steps.h"
#include "schedule/sweeps/form_sweeps.h"

namespace steppe::schedule {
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

// What one thread plans at a time: a compute or a chain. Other nodes have their one step from the start.
struct Unit {
  std::optional<size_t> first_compute;
  std::optional<SlicedChain> chain;
  bool is_in_loop = false;
  std::vector<PlannedStep> steps;
  // The temporaries that its plan added, and the number that the first had then.
  std::vector<ir::Tensor> temporaries;
  TensorId first_temporary = 0;
};

std::vector<TensorId*> tensors_of(PlannedStep& step) {
  std::vector<TensorId*> all;
  const auto add = [&](std::vector<TensorId>& tensors) {
    for (TensorId& tensor : tensors) all.push_back(&tensor);
  };
  if (auto* launch = std::get_if<PlannedLaunch>(&step)) {
    for (cpu::EmittedNest& nest : launch->lowered.nests) add(nest.tensors);
  } else if (auto* planned = std::get_if<PlannedCall>(&step)) {
    add(planned->call.operands);
    add(planned->call.results);
  }
  return all;
}

// Only where the work is little more than reading them once. Then that decides which kernels are worth threads.
void mark_cold_arguments(ir::Graph& graph, const kernel::CpuTarget& target) {
  constexpr double kMostPointsPerByte = 2;
  double bytes = 0;
  for (TensorId argument : graph.arguments) bytes += static_cast<double>(graph.type_of(argument).byte_size());
  double points = 0;
  for (const ir::Node& node : graph.nodes) {
    if (const auto* compute = std::get_if<ir::Compute>(&node)) points += compute->volume();
  }
  if (bytes < 2 * static_cast<double>(target.own_l3_bytes()) || points > kMostPointsPerByte * bytes) return;
  for (TensorId argument : graph.arguments) graph.tensors[argument].is_cold = true;
}

class GraphPlanner {
 public:
  GraphPlanner(ir::Graph& graph, const Planning& planning) : graph_(graph), planning_(planning) {
    mark_cold_arguments(graph_, planning.target);
    find_units(form_sweeps(graph_, planning.target, planning.forced_tile_side));
    plan_units();
  }

  std::vector<PlannedStep> steps() && {
    std::vector<PlannedStep> steps;
    for (Unit& unit : units_) {
      const auto first = static_cast<TensorId>(graph_.tensors.size());
      for (const ir::Tensor& tensor : unit.temporaries) graph_.add_tensor(tensor.type);
      for (PlannedStep& step : unit.steps) {
        for (TensorId* tensor : unit.temporaries.empty() ? std::vector<TensorId*>{} : tensors_of(step))
          *tensor += *tensor >= unit.first_temporary ? first - unit.first_temporary : 0;
        steps.push_back(std::move(step));
      }
    }
    return steps;
  }

  std::vector<Site> sites() && {
    std::vector<Site> sites;
    for (const Unit& unit : units_) {
      if (unit.first_compute && !unit.chain && !is_setup(unit.steps.back()))
        sites.push_back({std::move(flat_[*unit.first_compute]), cycles_of(unit.steps)});
    }
    return sites;
  }

 private:
  bool is_fixed(const std::vector<TensorId>& written) const {
    return !written.empty() && graph_.tensors[written[0]].is_fixed;
  }

  void note(const NodeOrSweep& work) {
    if (const auto* sweep = std::get_if<Sweep>(&work)) {
      for (const ir::Compute& compute : sweep->tiles.computes) count_accesses(flat_.emplace_back(compute), accesses_);
      std::ranges::copy(sweep->summaries, std::back_inserter(summaries_));
      return;
    }
    const auto& node = std::get<ir::Node>(work);
    if (const auto* compute = std::get_if<ir::Compute>(&node)) {
      count_accesses(flat_.emplace_back(flatten(graph_, *compute)), accesses_);
      summaries_.push_back(summary_of(graph_, *compute));
      return;
    }
    for (TensorId tensor : graph_.storages_of(reads_of(node))) ++accesses_[tensor];
    for (TensorId tensor : graph_.storages_of(writes_of(node))) ++accesses_[tensor];
  }

  void find_units(std::vector<NodeOrSweep> all) {
    for (TensorId result : graph_.storages_of(graph_.results)) ++accesses_[result];
    for (const NodeOrSweep& work : all) note(work);
    size_t computes = 0;
    for (NodeOrSweep& work : all) {
      auto* node = std::get_if<ir::Node>(&work);
      if (node != nullptr && std::holds_alternative<ir::Compute>(*node)) {
        ++computes;
        if (is_fixed(writes_of(*node))) add_units_up_to(computes);
        continue;
      }
      add_units_up_to(computes);
      if (node != nullptr) {
        const auto* control = std::get_if<ir::Control>(node);
        open_loops_ += control == nullptr ? 0 : control->loop_change();
        units_.emplace_back().steps.push_back(step_of(graph_, std::move(*node)));
      } else {
        const Unit& unit = units_.emplace_back(Unit{next_, std::move(std::get<Sweep>(work).tiles)});
        computes = next_ += unit.chain->computes.size();
      }
    }
    add_units_up_to(computes);
  }

  void add_units_up_to(size_t end) {
    const SliceLimits limits{planning_.target.l2_bytes, planning_.target.own_l3_bytes(), planning_.target.threads};
    while (next_ < end) {
      std::span<const ir::Compute> computes = std::span(flat_).subspan(next_, end - next_);
      // A slice sums its terms as they stand.
      if (planning_.forced_algorithm)
        computes = {computes.begin(), std::ranges::find_if(computes, &ir::Compute::may_transform)};
      const Unit& unit =
          units_.emplace_back(Unit{next_, slice_chain(graph_, computes, accesses_, limits), open_loops_ > 0});
      next_ += unit.chain ? unit.chain->computes.size() : 1;
    }
  }

  // Each thread adds temporaries to a table of its own.
  void plan_units() {
    Jobs jobs(units_.size());
    const auto work = [&](int /*worker*/) {
      if (jobs.are_taken()) return;
      ir::Graph own{.tensors = graph_.tensors, .typical_sizes = graph_.typical_sizes};
      ComputePlanner planner(own, planning_);
      jobs.drain([&](size_t i) {
        Unit& unit = units_[i];
        if (!unit.first_compute) return;
        const auto summaries = std::span(summaries_).subspan(*unit.first_compute);
        if (unit.chain) {
          unit.steps.emplace_back(planner.plan(*unit.chain, summaries));
        } else {
          const ir::Compute& flat = flat_[*unit.first_compute];
          unit.steps = planner.plan(flat, summaries[0], unit.is_in_loop ? runs_in_loop(flat) : 1);
        }
        unit.first_temporary = static_cast<TensorId>(graph_.tensors.size());
        unit.temporaries.assign(own.tensors.begin() + unit.first_temporary, own.tensors.end());
        own.tensors.resize(graph_.tensors.size());
      });
    };
    const int threads = static_cast<int>(std::min<size_t>(units_.size(), planning_.target.threads));
    if (threads > 1 && planning_.share_work) {
      planning_.share_work(threads, work);
    } else {
      work(0);
    }
  }

  ir::Graph& graph_;
  const Planning& planning_;
  std::vector<ir::Compute> flat_;
  std::vector<Summary> summaries_;  // one for each of those
  size_t next_ = 0;                 // the first of them that is in no unit
  int open_loops_ = 0;
  std::map<TensorId, int> accesses_;
  std::vector<Unit> units_;
};

}  // namespace

Schedule schedule_graph(ir::Graph graph, const Planning& planning) {
  std::vector<PlannedStep> steps = GraphPlanner(graph, planning).steps();
  return assemble(graph, join_small_steps(graph, std::move(steps)));
}

std::vector<Site> list_sites(ir::Graph graph, const Planning& planning) {
  return GraphPlanner(graph, planning).sites();
}

}  // namespace steppe::schedule
