#include "schedule/schedule.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "schedule/cpu/describe.h"
#include "schedule/flatten.h"
#include "schedule/memory_plan.h"

namespace steppe::schedule {
namespace {

using ir::TensorId;

class Scheduler {
 public:
  Scheduler(ir::Graph graph, const kernel::CpuTarget& target, const PlanChooser& choose)
      : graph_(std::move(graph)), target_(target), choose_(choose) {}

  Schedule run() && {
    LaunchList& list = schedule_.list;
    for (TensorId argument : graph_.arguments) {
      places_[argument] = {BufferRef::Kind::kArgument, std::ssize(list.arguments)};
      list.arguments.push_back(graph_.type_of(argument));
    }
    for (TensorId result : graph_.results) {
      places_[result] = {BufferRef::Kind::kResult, std::ssize(list.results)};
      list.results.push_back(graph_.type_of(result));
    }
    for (const ir::Compute& compute : std::exchange(graph_.computes, {})) add_kernel(compute);
    place_temporaries();
    return std::move(schedule_);
  }

 private:
  void add_kernel(const ir::Compute& compute) {
    KernelReport report{.sources = compute.sources, .operations = cpu::count_operations(compute)};
    for (const ir::Store& store : compute.stores) report.results.push_back(graph_.type_of(store.tensor));
    std::optional<ir::Compute> flat = flatten(graph_, compute);
    for (bool is_first = true; flat; is_first = false) {
      const std::vector<cpu::Problem> problems = cpu::problems_of(graph_, *flat, target_);
      std::vector<std::vector<cpu::Candidate>> rankings;
      rankings.reserve(problems.size());
      for (const cpu::Problem& problem : problems) rankings.push_back(choose_(problem, is_first));
      const auto best =
          std::ranges::min_element(rankings, {}, [](const auto& ranking) { return ranking[0].cost.score; });
      const cpu::Problem& problem = problems[best - rankings.begin()];
      const std::vector<cpu::Candidate>& candidates = *best;
      cpu::LoweredLaunch lowered = cpu::lower(graph_, problem, candidates[0]);
      if (is_first) {
        report.schedule = cpu::describe(problem, candidates, lowered);
        report.bytes = problem.bytes;
      }
      add_launch(lowered);
      flat = std::move(lowered.combination);
    }
    schedule_.kernels.push_back(std::move(report));
  }

  void add_launch(cpu::LoweredLaunch& lowered) {
    for (size_t i = 0; i < lowered.nests.size(); ++i) {
      cpu::EmittedNest& nest = lowered.nests[i];
      Stage& stage = lowered.launch.stages[i];
      stage.function = function_number(std::move(nest.function));
      stage.parameters = std::move(nest.parameters);
      for (TensorId tensor : nest.tensors) {
        stage.buffers.push_back(cpu::is_scratch(tensor)
                                    ? BufferRef{BufferRef::Kind::kScratch, lowered.scratch_offsets.at(tensor)}
                                    : use(tensor));
      }
    }
    schedule_.list.scratch_bytes = std::max(schedule_.list.scratch_bytes, lowered.scratch_bytes);
    schedule_.list.launches.push_back(std::move(lowered.launch));
  }

  int function_number(kernel::Function function) {
    const uint64_t hash = hash_of(function);
    const auto [first, last] = function_numbers_.equal_range(hash);
    for (auto entry = first; entry != last; ++entry) {
      if (schedule_.functions[entry->second] == function) return entry->second;
    }
    schedule_.functions.push_back(std::move(function));
    return function_numbers_.emplace(hash, schedule_.functions.size() - 1)->second;
  }

  // A temporary's position is its number until all lifetimes are known.
  BufferRef use(TensorId tensor) {
    const int now = static_cast<int>(schedule_.list.launches.size());
    const auto [entry, is_new] = places_.try_emplace(tensor);
    BufferRef& place = entry->second;
    if (is_new && graph_.tensors[tensor].constant) {
      place = {BufferRef::Kind::kConstant, std::ssize(schedule_.list.constants)};
      schedule_.list.constants.push_back(graph_.tensors[tensor].constant);
    } else if (is_new) {
      place = {BufferRef::Kind::kArena, std::ssize(temporaries_)};
      temporaries_.push_back({.bytes = graph_.type_of(tensor).byte_size(), .first = now});
    }
    if (place.kind == BufferRef::Kind::kArena) temporaries_[place.position].last = now;
    return place;
  }

  void place_temporaries() {
    const MemoryPlan plan = plan_memory(temporaries_);
    schedule_.list.arena_bytes = plan.bytes;
    for (Launch& launch : schedule_.list.launches) {
      for (Stage& stage : launch.stages) {
        for (BufferRef& buffer : stage.buffers) {
          if (buffer.kind == BufferRef::Kind::kArena) buffer.position = plan.offsets[buffer.position];
        }
      }
    }
  }

  ir::Graph graph_;
  const kernel::CpuTarget& target_;
  const PlanChooser& choose_;
  Schedule schedule_;
  std::unordered_map<TensorId, BufferRef> places_;
  std::vector<Lifetime> temporaries_;
  std::unordered_multimap<uint64_t, int> function_numbers_;
};

}  // namespace

Schedule schedule_graph(ir::Graph graph, const kernel::CpuTarget& target, const PlanChooser& choose) {
  return Scheduler(std::move(graph), target, choose).run();
}

}  // namespace steppe::schedule
