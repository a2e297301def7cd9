// From a chain to its one launch on a GPU.
#pragma once

#include "schedule/analysis/machine.h"
#include "schedule/gpu/chain_kernel.h"
#include "schedule/gpu/planner.h"

namespace steppe::schedule::gpu {

Machine machine_of(const kernel::GpuTarget& target);

// May add temporaries to the graph.
class ChainPlanner {
 public:
  ChainPlanner(ir::Graph& graph, const Planning& planning, const SlicedChain& chain);

  // Whether it is predicted to beat a launch for each of the computes that it was cut from.
  bool beats(std::span<const ir::Compute> wholes) const;
  PlannedLaunch plan(std::span<const Summary> summaries) const;

 private:
  struct Choice {
    std::vector<Candidate> plans;  // one for each compute
    Demand demand;
    double bytes = 0;
    double cycles = 0;
    Traits traits;
  };

  Choice choose(int most_registers) const;
  Choice choose_for(int threads, int most_registers) const;
  KernelReport describe(const Choice& choice, const Lowered& lowered, std::span<const Summary> summaries) const;

  ir::Graph& graph_;
  const Planning& planning_;
  const SlicedChain& chain_;
  ChainLayout layout_;
};

}  // namespace steppe::schedule::gpu
