#include <algorithm>

#include "schedule/cpu/planner.h"
#include "schedule/cpu/schedule.h"

namespace steppe::schedule::cpu {
namespace {

// The cost model is hardly ever this far off.
constexpr double kMostMisjudged = 2.5;
// Shorter kernels vary more from run to run than from plan to plan.
constexpr double kLeastCycles = 40000;

class CpuChoices final : public ChoiceSpace {
 public:
  CpuChoices(std::shared_ptr<ir::Graph> tensors, const Planning& planning, ir::Compute compute, double cycles)
      : ChoiceSpace(std::move(tensors), std::move(compute)), planner_(graph(), planning), cycles_(cycles) {}

  double cycles() const override { return cycles_; }
  std::string key() const override { return planner_.key_of(flat()); }

  std::vector<std::string> starts() override {
    std::vector<Choice> choices;
    const std::vector<Problem> problems = planner_.problems_of(flat());
    for (int i = 0; i < std::ssize(problems); ++i) {
      for (Candidate& candidate : rank_plans_thoroughly(problems[i]))
        choices.push_back({.problem = i, .candidate = std::move(candidate)});
    }
    const std::vector<Algorithm> algorithms =
        planner_.may_transform() ? planner_.algorithms_of(flat()).possible : std::vector<Algorithm>();
    for (int i = 0; i < std::ssize(algorithms); ++i)
      choices.push_back({.algorithm = i, .candidate = {.cost = {.cycles = algorithms[i].rough_cycles}}});
    const auto cycles = [](const Choice& choice) { return choice.candidate.cost.cycles; };
    std::ranges::sort(choices, {}, cycles);
    std::vector<std::string> texts;
    for (const Choice& choice : choices) {
      if (cycles(choice) > kMostMisjudged * cycles(choices[0])) break;
      texts.push_back(encode(choice));
      if (!first_direct_ && choice.algorithm < 0) first_direct_ = texts.back();
    }
    return texts;
  }

  std::vector<std::string> neighbours(const std::optional<std::string>& text) const override {
    if (!text && !first_direct_) return {};
    const Choice choice = decode_choice(text ? *text : *first_direct_);
    if (choice.algorithm >= 0) return {};
    const std::vector<Problem> problems = planner_.problems_of(flat());
    const std::vector<Candidate> candidates = neighbours_of(problems[choice.problem], choice.candidate.plan);
    std::vector<std::string> texts;
    for (const Candidate& candidate : candidates) {
      if (candidate.cost.cycles > kMostMisjudged * candidates[0].cost.cycles) break;
      texts.push_back(encode({.problem = choice.problem, .candidate = candidate}));
    }
    return texts;
  }

  std::function<double(std::span<const double>)> pricer(const std::string& text) const override {
    const Choice choice = decode_choice(text);
    const auto problem = std::make_shared<const Problem>(planner_.problems_of(flat()).at(choice.problem));
    return [problem, plan = choice.candidate.plan,
            layout = lay_out(*problem, choice.candidate.plan).value()](std::span<const double> values) {
      return with_coefficients(values, [&] { return plan_cost(*problem, plan, layout).cycles; });
    };
  }

 private:
  std::vector<PlannedStep> plan(const std::optional<std::string>& choice) override {
    const Summary summary = summary_of(graph(), flat());
    return choice ? planner_.plan(flat(), summary, decode_choice(*choice)) : planner_.plan(flat(), summary);
  }

  ComputePlanner planner_;
  double cycles_;
  std::optional<std::string> first_direct_;  // stands for the cost model's choice among its neighbours
};

}  // namespace

Tunables list_tunables(const ir::Graph& graph, const Planning& planning) {
  const auto tensors =
      std::make_shared<ir::Graph>(ir::Graph{.tensors = graph.tensors, .typical_sizes = graph.typical_sizes});
  Tunables tunables;
  for (Site& site : list_sites(graph, planning)) {
    // Made-up indices would say little about the real ones.
    if (site.cycles >= kLeastCycles && !site.flat.follows_data())
      tunables.push_back(std::make_unique<CpuChoices>(tensors, planning, std::move(site.flat), site.cycles));
  }
  return tunables;
}

}  // namespace steppe::schedule::cpu
