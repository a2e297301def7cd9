// Ways to compute a convolution with less arithmetic. Each is written as ordinary computes, which are planned as usual.
#pragma once

#include <functional>

#include "schedule/analysis/report.h"
#include "schedule/cpu/problem.h"
#include "schedule/grouping/slices.h"

namespace steppe::schedule::cpu {

struct RecipeStep {
  std::variant<ir::Compute, SlicedChain, ir::Call> work;  // flat
  std::vector<std::string> jobs;                          // what each of its computes does, for explain
  double cycles = 0;                                      // that the planner would not see
};

struct Algorithm {
  std::string name;
  std::string shared_error;  // which outputs answer for each other's terms, for explain
  double rough_cycles = 0;
  // Adds its temporaries to the graph. Needs: the problem's compute still lives.
  std::function<std::vector<RecipeStep>(ir::Graph&)> write;
};

struct Algorithms {
  std::vector<Algorithm> possible;
  std::vector<Loser> rejected;
};

Algorithms algorithms_for(const Problem& problem);

}  // namespace steppe::schedule::cpu
