#include "schedule/schedule.h"

#include <algorithm>
#include <utility>

#include "schedule/assemble.h"
#include "schedule/compute_planner.h"
#include "schedule/cpu/describe.h"
#include "schedule/flatten.h"
#include "schedule/join_steps.h"

namespace steppe::schedule {
namespace {

using ir::TensorId;

class GraphPlanner {
 public:
  GraphPlanner(ir::Graph& graph, const Planning& planning, std::vector<Site>* sites = nullptr)
      : graph_(graph), target_(planning.target), planner_(graph, planning), sites_(sites) {}

  std::vector<PlannedStep> run() && {
    std::vector<ir::Node> nodes = std::exchange(graph_.nodes, {});
    for (TensorId result : storages_of(graph_.results)) ++accesses_[result];
    for (const ir::Node& node : nodes) {
      if (const auto* compute = std::get_if<ir::Compute>(&node)) {
        count_accesses(flat_.emplace_back(flatten(graph_, *compute)), accesses_);
        summaries_.push_back(summary_of(graph_, *compute));
        continue;
      }
      for (TensorId tensor : storages_of(reads_of(node))) ++accesses_[tensor];
      for (TensorId tensor : storages_of(writes_of(node))) ++accesses_[tensor];
    }
    size_t computes = 0;
    for (ir::Node& node : nodes) {
      if (std::holds_alternative<ir::Compute>(node)) {
        ++computes;
        continue;
      }
      plan_up_to(computes);
      if (auto* call = std::get_if<ir::Call>(&node)) {
        steps_.emplace_back(PlannedCall{
            {std::move(call->routine), storages_of(call->operands), storages_of(call->results), call->source}});
      } else {
        auto& [kind, operands, results, source] = std::get<ir::Control>(node);
        operands.resize(kind == ir::Control::Kind::kTest || kind == ir::Control::Kind::kCase ? 1 : 0);
        steps_.emplace_back(ir::Control{kind, storages_of(operands), {}, source});
      }
    }
    plan_up_to(computes);
    return std::move(steps_);
  }

 private:
  std::vector<TensorId> storages_of(std::vector<TensorId> tensors) const {
    for (TensorId& tensor : tensors) tensor = graph_.tensors[tensor].storage;
    return tensors;
  }

  void plan_up_to(size_t end) {
    while (next_ < end) {
      const auto computes = std::span(flat_).subspan(next_, end - next_);
      if (const auto chain = slice_chain(graph_, computes, accesses_, {target_.l2_bytes, target_.threads})) {
        steps_.emplace_back(planner_.plan(*chain, std::span(summaries_).subspan(next_)));
        next_ += chain->computes.size();
        continue;
      }
      std::vector<PlannedStep> steps = planner_.plan(computes[0], summaries_[next_++]);
      if (sites_ != nullptr) sites_->push_back({computes[0], cycles_of(steps)});
      std::ranges::move(steps, std::back_inserter(steps_));
    }
  }

  ir::Graph& graph_;
  const kernel::CpuTarget& target_;
  ComputePlanner planner_;
  std::vector<Site>* sites_;
  std::vector<ir::Compute> flat_;
  std::vector<Summary> summaries_;  // one for each of those
  size_t next_ = 0;                 // the first of them that has no plan
  std::map<TensorId, int> accesses_;
  std::vector<PlannedStep> steps_;
};

}  // namespace

Schedule schedule_graph(ir::Graph graph, const Planning& planning) {
  std::vector<PlannedStep> steps = GraphPlanner(graph, planning).run();
  return assemble(graph, join_small_steps(graph, std::move(steps)));
}

std::vector<Site> list_sites(ir::Graph graph, const Planning& planning) {
  std::vector<Site> sites;
  GraphPlanner(graph, planning, &sites).run();
  return sites;
}

}  // namespace steppe::schedule
