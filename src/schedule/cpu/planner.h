// From one flat compute, or one chain of them, to its launches.
#pragma once

#include "schedule/analysis/summary.h"
#include "schedule/cpu/algorithms/algorithm.h"
#include "schedule/cpu/plan_cache.h"
#include "schedule/cpu/planning.h"

namespace steppe::schedule::cpu {

// Of each call, so without the setup.
double cycles_of(std::span<const PlannedStep> steps);

// May add temporaries to the graph.
class ComputePlanner {
 public:
  ComputePlanner(ir::Graph& graph, const Planning& planning) : graph_(graph), planning_(planning) {}

  // By the choice that is settled for it, or else by the one that the cost model likes best for so many runs.
  std::vector<PlannedStep> plan(const ir::Compute& flat, const Summary& summary, int64_t runs = 1);
  std::vector<PlannedStep> plan(const ir::Compute& flat, const Summary& summary, const Choice& choice);
  // Each slice is a task, and each compute gives it some stages.
  PlannedLaunch plan(const SlicedChain& chain, std::span<const Summary> summaries);

  std::string key_of(const ir::Compute& flat) const;
  std::vector<Problem> problems_of(const ir::Compute& flat) const { return problems_of(flat, {}); }
  // Whether the user allows them or not.
  Algorithms algorithms_of(const ir::Compute& flat) const;
  bool may_transform() const { return planning_.may_transform; }

 private:
  // Where a compute stands.
  struct Role {
    enum class Kind : std::uint8_t { kKernel, kCombination, kSlice };
    Kind kind = Kind::kKernel;
    int64_t runs = 1;  // one for each slice, or each turn of a loop
    int64_t passing_bytes = 0;
    std::array<uint64_t, 2> watched_axes{~uint64_t{0}, ~uint64_t{0}};  // as in Problem
    std::array<int64_t, 2> packings{1, 1};                             // how many of the slices pack each operand
    std::vector<PerAxis> spilling_tiles;
  };

  static Role role_in(const SlicedChain& chain, size_t position, int threads);
  PlanKey key_of(const ir::Compute& flat, const Role& role) const;
  std::vector<Problem> problems_of(const ir::Compute& flat, const Role& role) const;
  // Replaces a tile that is known to spill by a smaller one, where that is predicted to be faster.
  TiledLaunch launch_of(const ir::Compute& flat, Role role);
  TiledLaunch search(const ir::Compute& flat, const Role& role);
  TiledLaunch lower(const Problem& problem, const std::vector<Candidate>& ranking);
  std::vector<PlannedStep> steps_of(PlannedLaunch launch, const ir::Compute& flat, const Summary& summary);
  // Marks what a step of an algorithm writes as fixed if all that it reads is.
  void spread_fixed(const RecipeStep& step);
  std::vector<PlannedStep> follow(const Algorithm& algorithm);
  void note_gain_of_algorithms(const ir::Compute& flat, std::vector<PlannedStep>& direct) const;
  void weigh_algorithms(const ir::Compute& flat, std::vector<PlannedStep>& direct);

  ir::Graph& graph_;
  const Planning& planning_;
};

}  // namespace steppe::schedule::cpu
