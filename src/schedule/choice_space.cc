#include "schedule/choice_space.h"

#include <algorithm>

#include "schedule/assemble.h"

namespace steppe::schedule {
namespace {

// The cost model is hardly ever this far off.
constexpr double kMostMisjudged = 2.5;

}  // namespace

std::vector<Choice> ChoiceSpace::starts() {
  std::vector<Choice> choices;
  const std::vector<cpu::Problem> problems = planner_.problems_of(flat_);
  for (int i = 0; i < std::ssize(problems); ++i) {
    for (cpu::Candidate& candidate : cpu::rank_plans_thoroughly(problems[i]))
      choices.push_back({.problem = i, .candidate = std::move(candidate)});
  }
  const std::vector<Algorithm> algorithms = planner_.algorithms_of(flat_).possible;
  for (int i = 0; i < std::ssize(algorithms); ++i)
    choices.push_back({.algorithm = i, .candidate = {.cost = {.cycles = algorithms[i].rough_cycles}}});
  const auto cycles = [](const Choice& choice) { return choice.candidate.cost.cycles; };
  std::ranges::sort(choices, {}, cycles);
  const double most = kMostMisjudged * cycles(choices[0]);
  std::erase_if(choices, [&](const Choice& choice) { return cycles(choice) > most; });
  return choices;
}

std::vector<Choice> ChoiceSpace::neighbours(const Choice& choice) const {
  if (choice.algorithm >= 0) return {};
  std::vector<Choice> choices;
  const std::vector<cpu::Problem> problems = planner_.problems_of(flat_);
  for (cpu::Candidate& candidate : cpu::neighbours_of(problems[choice.problem], choice.candidate.plan)) {
    if (!choices.empty() && candidate.cost.cycles > kMostMisjudged * choices[0].candidate.cost.cycles) break;
    choices.push_back({.problem = choice.problem, .candidate = std::move(candidate)});
  }
  return choices;
}

Schedule ChoiceSpace::build(const std::optional<Choice>& choice) {
  graph_.arguments = graph_.results = {};
  graph_.argument_types = graph_.result_types = {};
  graph_.donations = {};
  const auto add = [&](ir::TensorId tensor, std::vector<ir::TensorId>& tensors, std::vector<TensorType>& types) {
    if (std::ranges::count(graph_.arguments, tensor) + std::ranges::count(graph_.results, tensor) != 0) return;
    tensors.push_back(tensor);
    types.push_back(graph_.type_of(tensor));
  };
  for (const ir::Store& store : flat_.stores) add(store.tensor, graph_.results, graph_.result_types);
  for (ir::ScalarId load : flat_.loads()) add(flat_.body[load].source, graph_.arguments, graph_.argument_types);
  const Summary summary = summary_of(graph_, flat_);
  return assemble(graph_, choice ? planner_.plan(flat_, summary, *choice) : planner_.plan(flat_, summary));
}

}  // namespace steppe::schedule
