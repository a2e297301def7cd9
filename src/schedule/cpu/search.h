// Finds the plan that the cost model likes best. It measures nothing, so its answer is always the same.
#pragma once

#include <cstdint>

#include "schedule/cpu/plan.h"

namespace steppe::schedule::cpu {

struct Candidate {
  Plan plan;
  PlanCost cost;
};

// The best plans of several kinds, cheapest first. Never empty.
std::vector<Candidate> rank_plans(const Problem& problem);

// The same, with every kind improved as far as the best ones are. It takes several times as long.
std::vector<Candidate> rank_plans_thoroughly(const Problem& problem);

// The valid plans that differ from this in one choice, cheapest first.
std::vector<Candidate> neighbours_of(const Problem& problem, const Plan& plan);

// Any valid plan, for tests.
Candidate random_plan(const Problem& problem, uint64_t seed);

}  // namespace steppe::schedule::cpu
