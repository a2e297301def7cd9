#include "schedule/gpu/side_by_side.h"

#include <fmt/format.h>

#include <algorithm>

#include "schedule/gpu/describe.h"
#include "schedule/gpu/thread_kernel.h"
#include "schedule/grouping/row_chain.h"

namespace steppe::schedule::gpu {

bool SideBySide::suits(const ir::Compute& flat) const {
  if (flat.varying_axes() != 0) return false;
  const Candidate& best = Planner(graph_, planning_, flat).ranking()[0];
  // Such a plan has no barrier, and takes any number of threads.
  const auto* plan = std::get_if<ThreadPlan>(&best.plan);
  return plan != nullptr && plan->sharers == 1 && plan->parts == 1 && best.cycles < kShortCycles;
}

bool SideBySide::try_add(const ir::Compute& flat, const Summary& summary) {
  AccessCounts accesses;
  count_accesses(flat, accesses);
  const auto is_written = [&](const auto& access) { return written_.contains(access.first); };
  const auto overwrites = [&](const ir::Store& store) { return touched_.contains(store.tensor); };
  if (std::ranges::any_of(accesses, is_written) || std::ranges::any_of(flat.stores, overwrites)) return false;
  if (!computes_.empty() && std::ssize(touched_) + std::ssize(accesses) > planning_.target.most_buffers) return false;
  for (const auto& [tensor, count] : accesses) touched_.insert(tensor);
  for (const ir::Store& store : flat.stores) written_.insert(store.tensor);
  computes_.push_back(flat);
  summaries_.push_back(summary);
  return true;
}

PlannedLaunch SideBySide::launch_all() const {
  std::vector<ThreadPlan> plans;
  KernelReport report;
  int threads = 1;
  double longest = 0;
  for (const ir::Compute& compute : computes_) {
    const Planner planner(graph_, planning_, compute);
    const Candidate& best = planner.ranking()[0];
    const Problem problem = planner.problem();
    threads = std::max(threads, plans.emplace_back(std::get<ThreadPlan>(best.plan)).threads);
    report.bytes += problem.bytes;
    if (best.cycles <= longest) continue;
    longest = best.cycles;
    report.traits = traits_of(problem, best);
  }
  report.cycles = std::max(longest, kGpu.launch + (report.bytes / planning_.target.memory_bytes_per_cycle));
  std::vector<int64_t> starts{0};
  for (size_t i = 0; i < plans.size(); ++i) {
    plans[i].threads = threads;
    starts.push_back(starts.back() +
                     typical(ThreadLayout(computes_[i], plans[i], planning_.target.subgroup).blocks_in_part));
  }
  Code code(computes_, starts.back(), threads);
  report.schedule.push_back(
      {"schedule", fmt::format("{} steps side by side, each in blocks of its own", plans.size())});
  for (size_t i = 0; i < plans.size(); ++i) {
    code.in_blocks(starts[i], starts[i + 1] - starts[i],
                   [&](const Expr& block) { write_block(code, computes_[i], plans[i], planning_.target, block); });
    report.schedule.push_back({fmt::format("step {}", i + 1), axes_text(computes_[i]) + ": " + plan_text(plans[i])});
  }
  Lowered lowered = gpu::finish(std::move(code), planning_);
  add_summaries(report, summaries_);
  report.traits.core_share = std::min(1.0, static_cast<double>(starts.back()) / planning_.target.cores);
  add_launch_lines(report, lowered, planning_.target);
  return launch_of(std::move(lowered), std::move(report));
}

std::vector<PlannedStep> SideBySide::finish() {
  std::vector<PlannedStep> steps;
  if (computes_.size() > 1) {
    PlannedLaunch all = launch_all();
    if (planning_.spills_of(all.lowered.code[0].function) == nullptr) steps.emplace_back(std::move(all));
  }
  for (size_t i = 0, alone = steps.empty() ? computes_.size() : 0; i < alone; ++i)
    std::ranges::move(Planner(graph_, planning_, computes_[i]).plan(summaries_[i]), std::back_inserter(steps));
  computes_.clear();
  summaries_.clear();
  touched_.clear();
  written_.clear();
  return steps;
}

}  // namespace steppe::schedule::gpu
