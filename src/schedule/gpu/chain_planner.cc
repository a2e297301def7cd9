#include "schedule/gpu/chain_planner.h"

#include <fmt/format.h>

#include <algorithm>

#include "schedule/gpu/describe.h"

namespace steppe::schedule::gpu {
namespace {

// Of a block's shared memory. The rest is left to the computes' own plans, and to gaps between the tensors.
constexpr double kPrivateShare = 0.5;

}  // namespace

Machine machine_of(const kernel::GpuTarget& target) {
  // With two blocks on a core, one works while the other waits.
  const int own_bytes = std::min(target.block_shared_bytes, target.core_shared_bytes / 2);
  return {.vector_bytes = kRequestThreads * 4,
          .vectors_per_cycle = target.float32_rate / kRequestThreads,
          .own_cache = {static_cast<double>(own_bytes), kLineBytes / kGpu.cache_bytes_per_cycle},
          .shared_cache = {target.cache_bytes, kLineBytes * target.cores / target.memory_bytes_per_cycle},
          .threads = target.cores,
          .launch_cycles = kGpu.launch,
          .most_tensors = static_cast<size_t>(target.most_buffers),
          // PoCL miscompiles barriers in a branch.
          .skips_tiles = !target.is_processor,
          .dots = target.dots};
}

ChainPlanner::ChainPlanner(ir::Graph& graph, const Planning& planning, const SlicedChain& chain)
    : graph_(graph),
      planning_(planning),
      chain_(chain),
      layout_(graph, chain, static_cast<int64_t>(kPrivateShare * planning.target.block_shared_bytes)) {}

bool ChainPlanner::beats(std::span<const ir::Compute> wholes) const {
  if (planning_.seed) return true;
  double cycles = 0;
  for (const ir::Compute& whole : wholes) cycles += Planner(graph_, planning_, whole).ranking()[0].cycles;
  return choose(planning_.target.thread_registers).cycles < cycles;
}

ChainPlanner::Choice ChainPlanner::choose_for(int threads, int most_registers) const {
  const auto blocks = static_cast<double>(typical(layout_.blocks));
  Choice choice{.demand = {.blocks = blocks, .threads = threads, .round_trips = 0}};
  Demand& all = choice.demand;
  std::map<ir::TensorId, double> moved;
  for (const ir::Compute& compute : chain_.computes) {
    const int64_t runs = chain_.launch ? layout_.runs(chain_.paces[choice.plans.size()]) : 1;
    const Slice slice{blocks, static_cast<double>(runs), threads, std::ranges::max(layout_.shared_bytes),
                      layout_.shared_tensors};
    const Planner planner(graph_, planning_, compute, slice);
    const std::vector<Candidate>& ranking = planner.ranking();
    const auto registers = [](const Candidate& candidate) { return candidate.demand.registers; };
    const int allowed = std::max(most_registers, registers(std::ranges::min(ranking, {}, registers)));
    const Candidate& chosen = choice.plans.emplace_back(
        *std::ranges::find_if(ranking, [&](const Candidate& candidate) { return registers(candidate) <= allowed; }));
    all.registers = std::max(all.registers, chosen.demand.registers);
    all.shared_bytes = std::max(all.shared_bytes, chosen.demand.shared_bytes);
    for (double Demand::* work : kAddedWork) all.*work += chosen.demand.*work;
    const Problem problem = planner.problem();
    for (const auto& [tensor, bytes] : problem.moved) moved[tensor] = std::max(moved[tensor], bytes);
    if (&chosen == &*std::ranges::max_element(choice.plans, {}, &Candidate::cycles))
      choice.traits = traits_of(problem, chosen);
  }
  for (const auto& [tensor, bytes] : moved) choice.bytes += bytes;
  choice.cycles = time_of(planning_.target, all, choice.bytes).cycles;
  return choice;
}

ChainPlanner::Choice ChainPlanner::choose(int most_registers) const {
  const int most = planning_.target.block_threads;
  if (planning_.seed) return choose_for(std::max(kRequestThreads, most >> (*planning_.seed / 2 % 3)), most_registers);
  Choice best = choose_for(most, most_registers);
  for (int threads = most / 2; threads >= 2 * kRequestThreads; threads /= 2) {
    Choice other = choose_for(threads, most_registers);
    if (other.cycles < best.cycles) best = std::move(other);
  }
  return best;
}

KernelReport ChainPlanner::describe(const Choice& choice, const Lowered& lowered,
                                    std::span<const Summary> summaries) const {
  KernelReport report{.bytes = choice.bytes, .cycles = choice.cycles, .traits = choice.traits};
  add_summaries(report, summaries);
  for (size_t i = 0; i < summaries.size(); ++i) {
    constexpr std::array kPaces{"once, ", "for each row of tiles, ", ""};
    const std::string pace = chain_.launch ? kPaces[static_cast<size_t>(chain_.paces[i])] : "";
    report.schedule.push_back(
        {fmt::format("step {}", i + 1), pace + axes_text(chain_.computes[i]) + ": " + plan_text(choice.plans[i].plan)});
  }
  const std::string work =
      chain_.launch ? fmt::format("{} tiles", layout_.runs(SlicedChain::Pace::kTile)) : "a slice of rows";
  report.schedule.insert(report.schedule.begin(),
                         {"schedule", fmt::format("each block takes {} through {} steps", work, summaries.size())});
  if (!chain_.gates.empty()) report.schedule.push_back({"skips", "the tiles that a mask rules out"});
  add_launch_lines(report, lowered, planning_.target);
  return report;
}

PlannedLaunch ChainPlanner::plan(std::span<const Summary> summaries) const {
  Choice choice = choose(planning_.target.thread_registers);
  for (bool has_spilled = false;; has_spilled = true) {
    Lowered lowered = finish(lower(graph_, chain_, layout_, choice.plans, planning_.target), planning_);
    if (planning_.spills_of(lowered.function) != nullptr) {
      Choice leaner = choose(static_cast<int>(kRegistersAfterSpill * choice.demand.registers));
      if (leaner.demand.registers < choice.demand.registers) {
        choice = std::move(leaner);
        continue;
      }
    }
    KernelReport report = describe(choice, lowered, summaries);
    if (has_spilled) report.schedule.push_back({"replanned", "as the first plan spilled registers"});
    return launch_of(std::move(lowered), std::move(report));
  }
}

}  // namespace steppe::schedule::gpu
