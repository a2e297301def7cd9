// The ways to run one compute, each as a program of its own that can be timed.
#pragma once

#include "schedule/compute_planner.h"
#include "schedule/schedule.h"

namespace steppe::schedule {

class ChoiceSpace {
 public:
  // Needs: the graph has no nodes. Its arguments and results are overwritten, and it gains temporaries.
  ChoiceSpace(ir::Graph& graph, const Planning& planning, ir::Compute flat)
      : graph_(graph), planner_(graph, planning), flat_(std::move(flat)) {}

  std::string key() const { return planner_.key_of(flat_); }

  // Of all kinds, the best predicted first.
  std::vector<Choice> starts();
  // Those one change away, in the same order.
  std::vector<Choice> neighbours(const Choice& choice) const;

  // Without a choice it takes the cost model's. Every such program has the same arguments and results.
  Schedule build(const std::optional<Choice>& choice);

 private:
  ir::Graph& graph_;
  ComputePlanner planner_;
  ir::Compute flat_;
};

}  // namespace steppe::schedule
