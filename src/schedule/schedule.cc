#include "schedule/schedule.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "schedule/assemble.h"
#include "schedule/cpu/describe.h"
#include "schedule/flatten.h"
#include "schedule/join_steps.h"
#include "schedule/plan_cache.h"
#include "schedule/slices.h"

namespace steppe::schedule {
namespace {

using ir::TensorId;

enum class Role : std::uint8_t {
  kKernel,
  kCombination,  // of the parts of a reduction that threads shared
  kSlice,
};

// What a slice needs to know of its chain.
struct Slicing {
  int64_t slices = 1;
  int64_t passing_bytes = 0;
};

class Planner {
 public:
  Planner(ir::Graph& graph, const Planning& planning) : graph_(graph), planning_(planning), target_(planning.target) {}

  std::vector<PlannedStep> run() && {
    std::vector<ir::Node> nodes = std::exchange(graph_.nodes, {});
    for (TensorId result : storages_of(graph_.results)) ++accesses_[result];
    for (const ir::Node& node : nodes) {
      if (const auto* compute = std::get_if<ir::Compute>(&node)) {
        count_accesses(flat_.emplace_back(flatten(graph_, *compute)), accesses_);
        KernelReport& report = reports_.emplace_back(
            KernelReport{.sources = compute->sources, .operations = cpu::count_operations(*compute)});
        for (const ir::Store& store : compute->stores) report.results.push_back(graph_.type_of(store.tensor));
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
        steps_.emplace_back(
            ir::Call{std::move(call->routine), storages_of(call->operands), storages_of(call->results), call->source});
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
        steps_.emplace_back(plan_slices(*chain));
        continue;
      }
      PlannedLaunch launch = plan(computes[0], Role::kKernel);
      const std::optional<ir::Compute> combination = std::exchange(launch.lowered.combination, std::nullopt);
      steps_.emplace_back(std::move(launch));
      if (combination) steps_.emplace_back(plan(*combination, Role::kCombination));
    }
  }

  PlannedLaunch plan(const ir::Compute& flat, Role role, Slicing slicing = {}) {
    const cpu::VaryingSizes varying = cpu::varying_sizes_of(graph_, flat, planning_.varying_sizes);
    std::vector<int64_t> settings{static_cast<int64_t>(target_.isa),
                                  target_.threads,
                                  static_cast<int64_t>(role),
                                  slicing.slices,
                                  slicing.passing_bytes,
                                  std::ssize(varying.extents)};
    for (const auto* sizes : {&varying.extents, &varying.pitches})
      settings.insert(settings.end(), sizes->begin(), sizes->end());
    PlanKey key(graph_, flat, std::move(settings));
    std::optional<PlannedLaunch> launch = planning_.cache ? planning_.cache->find(key) : std::nullopt;
    if (!launch) {
      launch = plan_afresh(flat, role, slicing, varying);
      if (planning_.cache && !launch->lowered.combination) planning_.cache->add(std::move(key), *launch);
    }
    for (KernelReport& report : launch->reports) {
      report.sources = std::move(reports_[next_].sources);
      report.results = std::move(reports_[next_].results);
      report.operations = reports_[next_++].operations;
    }
    return *std::move(launch);
  }

  PlannedLaunch plan_afresh(const ir::Compute& flat, Role role, Slicing slicing, const cpu::VaryingSizes& varying) {
    std::vector<cpu::Problem> problems = cpu::problems_of(graph_, flat, target_);
    std::vector<std::vector<cpu::Candidate>> rankings;
    rankings.reserve(problems.size());
    for (cpu::Problem& problem : problems) {
      problem.varying = varying;
      problem.shape.is_one_block = role == Role::kSlice;
      problem.runs = static_cast<double>(slicing.slices);
      if (role == Role::kSlice) problem.passing_bytes = static_cast<double>(slicing.passing_bytes);
      rankings.push_back(planning_.choose(problem, role == Role::kKernel));
    }
    const auto best = std::ranges::min_element(rankings, {}, [](const auto& ranking) { return ranking[0].cost.score; });
    const cpu::Problem& problem = problems[best - rankings.begin()];
    PlannedLaunch launch{cpu::lower(graph_, problem, best->front()), best->front().cost.cycles, flat.axes.empty()};
    if (role != Role::kCombination) {
      launch.reports.push_back({.schedule = cpu::describe(problem, *best, launch.lowered), .bytes = problem.bytes});
    }
    return launch;
  }

  // Each slice is a task, and each compute gives it some stages.
  PlannedLaunch plan_slices(const SlicedChain& chain) {
    PlannedLaunch whole;
    cpu::LoweredLaunch& lowered = whole.lowered;
    lowered.launch = {.grid = {{chain.slices, 1, chain.slices}}, .parallel_axes = 1, .threads = target_.threads};
    for (const ir::Compute& compute : chain.computes) {
      PlannedLaunch part =
          plan(compute, Role::kSlice, {chain.slices, &compute == &chain.computes.back() ? chain.bytes : 0});
      lowered.adopt_scratch(part.lowered);
      std::ranges::move(part.lowered.nests, std::back_inserter(lowered.nests));
      KernelReport& report = whole.reports.emplace_back(std::move(part.reports[0]));
      report.bytes *= static_cast<double>(chain.slices);
      std::ranges::find(report.schedule, "blocks", &ReportLine::label)->text = fmt::format(
          "{} slices of rows; step {} of {} on each", chain.slices, whole.reports.size(), chain.computes.size());
    }
    lowered.launch.stages.resize(lowered.nests.size());
    for (TensorId tensor : chain.private_tensors) {
      const TensorId scratch = lowered.add_scratch(graph_.type_of(tensor).byte_size());
      for (cpu::EmittedNest& nest : lowered.nests) std::ranges::replace(nest.tensors, tensor, scratch);
    }
    return whole;
  }

  ir::Graph& graph_;
  const Planning& planning_;
  const kernel::CpuTarget& target_;
  std::vector<ir::Compute> flat_;
  std::vector<KernelReport> reports_;  // one for each of those
  size_t next_ = 0;                    // the first of them that has no plan
  std::map<TensorId, int> accesses_;
  std::vector<PlannedStep> steps_;
};

}  // namespace

Schedule schedule_graph(ir::Graph graph, const Planning& planning) {
  std::vector<PlannedStep> steps = Planner(graph, planning).run();
  return assemble(graph, join_small_steps(graph, std::move(steps)));
}

}  // namespace steppe::schedule
