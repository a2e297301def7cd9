#include "schedule/gpu/planner.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "base/arithmetic.h"
#include "base/hash.h"
#include "schedule/analysis/plan_key.h"
#include "schedule/analysis/rewrite.h"
#include "schedule/gpu/block_kernel.h"
#include "schedule/gpu/describe.h"
#include "schedule/gpu/thread_kernel.h"

namespace steppe::schedule::gpu {
namespace {

using Candidates = std::vector<Candidate>;

constexpr size_t kKeptPlans = 40;
// With this many rows and columns a product always gains from shared memory.
constexpr double kWideSide = 32;
// Below both, launching a kernel costs more than running it.
constexpr double kLargeBytes = 1 << 20;
constexpr double kLargeVolume = 1 << 23;

// Drops the others, unless that would leave none.
void prefer(Candidates& candidates, const std::function<bool(const Candidate&)>& is_preferred) {
  if (std::ranges::any_of(candidates, is_preferred)) std::erase_if(candidates, std::not_fn(is_preferred));
}

bool is_plain_loop(const Candidate& candidate) {
  const auto* plan = std::get_if<ThreadPlan>(&candidate.plan);
  return plan != nullptr && plan->sharers == 1 && volume(plan->tile) == 1;
}

// The cheapest, and after those each that needs fewer registers than any before it, in case they spill.
Candidates best_of(Candidates candidates) {
  std::vector<size_t> order(candidates.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t i) { return std::pair(candidates[i].cycles, i); });
  Candidates kept;
  int fewest = std::numeric_limits<int>::max();
  std::set<size_t> kinds;
  for (size_t i : order) {
    Candidate& candidate = candidates[i];
    const bool is_lean =
        candidate.demand.registers < std::exchange(fewest, std::min(fewest, candidate.demand.registers));
    if (kinds.insert(candidate.plan.index()).second || kept.size() < kKeptPlans || is_lean)
      kept.push_back(std::move(candidate));
  }
  return kept;
}

// Has the compute store each part's sums as they are, and gives the one that combines them and makes its stores.
ir::Compute split_off_stores(ir::Graph& graph, ir::Compute& flat, const ThreadAccess& first_store, int parts) {
  Expr offset;
  Expr outputs = 1;
  for (int axis : order_by(flat, &first_store)) {
    if (flat.axes[axis].is_reduction) continue;
    offset += index::axis(axis, flat.axes[axis].extent) * outputs;
    outputs = outputs * flat.axes[axis].end();
  }
  std::vector<ir::TensorId> sums;
  sums.reserve(flat.reductions.size());
  for (const ir::Reduction& reduction : flat.reductions)
    sums.push_back(graph.add_flat_tensor(flat.body[reduction.term].type, outputs * parts));
  ir::Compute combine = combine_parts(flat, sums, offset, outputs, parts);
  flat.stores.clear();
  for (int i = 0; i < std::ssize(sums); ++i) {
    flat.stores.push_back(
        {sums[i], {offset + part_symbol(parts) * outputs}, {}, flat.body.reduced(i, graph.type_of(sums[i]).element)});
  }
  return combine;
}

KernelReport& first_report(std::vector<PlannedStep>& steps) { return std::get<PlannedLaunch>(steps[0]).reports[0]; }

}  // namespace

Lowered finish(Code code, const Planning& planning) {
  const auto& [tensor, count, are_clear] = planning.counters;
  if (count > 0 && !are_clear) code.clear(tensor, count);
  return std::move(code).finish();
}

PlannedLaunch launch_of(Lowered lowered, KernelReport report) {
  const int64_t blocks = typical(lowered.blocks);
  LoweredLaunch launch{.launch = {.grid = {{blocks, 1, blocks}}, .parallel_axes = 1, .stages = {Stage{}}}};
  EmittedStage& code = launch.code.emplace_back(EmittedStage{std::move(lowered.function), std::move(lowered.tensors)});
  code.parameters.resize(lowered.parameters.size());
  for (const Expr& value : lowered.parameters)
    code.varying_parameters.emplace_back(code.varying_parameters.size(), value);
  if (!lowered.blocks.is_constant() || !lowered.parameters.empty()) launch.sizing = {.cuts = {{0, lowered.blocks}}};
  if (launch.sizing && !report.points.is_constant())
    launch.sizing = {launch.sizing->cuts, report.points, static_cast<double>(typical(report.points)), report.cycles};
  report.pieces.emplace_back();
  return {.lowered = std::move(launch), .reports = {std::move(report)}};
}

Planner::Planner(ir::Graph& graph, const Planning& planning, ir::Compute flat, bool may_split)
    : graph_(graph),
      planning_(planning),
      flat_(std::move(flat)),
      may_split_(may_split),
      key_(PlanKey(graph, flat_, {int{may_split}, int{flat_.allows_tf32}}).text()) {}

Planner::Planner(ir::Graph& graph, const Planning& planning, ir::Compute flat, Slice slice)
    : Planner(graph, planning, std::move(flat), false) {
  key_ += fmt::format(" in {} {} {} {} ", slice.blocks, slice.runs, slice.threads, slice.shared_bytes);
  const PlanKey numbered(graph, flat_, {});
  for (ir::TensorId tensor : numbered.tensors())
    key_ += std::to_string(std::ranges::count(slice.shared_tensors, tensor));
  slice_ = std::move(slice);
}

Problem Planner::problem() const {
  Problem problem(graph_, flat_, planning_.target, slice_);
  problem.may_split = may_split_;
  return problem;
}

Candidates Planner::rank() const {
  const Problem seen = problem();
  const std::optional<Product> product = product_of(seen);
  Candidates candidates;
  if (product) add_block_candidates(seen, *product, candidates);
  if (planning_.seed) {
    const uint64_t dice = hash_combine(*planning_.seed, std::hash<std::string>()(key_));
    if (candidates.empty() || dice % 3 == 0) add_thread_candidates(seen, candidates = {});
    return {candidates[dice / 3 % candidates.size()]};
  }
  const auto is_wide = [&](AxisSet axes) { return flat_.volume(axes) >= kWideSide; };
  if (candidates.empty() || !std::ranges::all_of(product->side_axes, is_wide)) add_thread_candidates(seen, candidates);
  if (flat_.is_contraction()) prefer(candidates, std::not_fn(is_plain_loop));
  if (seen.bytes >= kLargeBytes || flat_.volume() >= kLargeVolume)
    prefer(candidates, [&](const Candidate& candidate) { return candidate.demand.blocks >= planning_.target.cores; });
  return best_of(std::move(candidates));
}

const Candidates& Planner::ranking() const {
  Rankings& known = *planning_.rankings;
  {
    const std::scoped_lock lock(known.mutex);
    if (const auto found = known.by_key.find(key_); found != known.by_key.end()) return found->second;
  }
  Candidates ranked = rank();
  const std::scoped_lock lock(known.mutex);
  return known.by_key.try_emplace(key_, std::move(ranked)).first->second;
}

std::vector<PlannedStep> Planner::plan(const Summary& summary, size_t position) const {
  const Problem seen = problem();
  Candidate chosen = ranking().at(position);
  const Counters& counters = planning_.counters;
  if (counted_tiles(chosen) > (counters.are_clear ? counters.count : 0)) {
    chosen.demand.combining.reset();
    std::get<BlockPlan>(chosen.plan).combines_parts = false;
    chosen = rate(seen, chosen.plan, chosen.demand).value();
  }
  ir::Compute main = flat_;
  std::optional<ir::Compute> combination;
  if (chosen.demand.parts > 1 && !chosen.demand.combining)
    combination = split_off_stores(graph_, main, seen.accesses[0], chosen.demand.parts);
  const auto* by_threads = std::get_if<ThreadPlan>(&chosen.plan);
  Lowered lowered =
      finish(by_threads != nullptr ? lower(main, *by_threads, planning_.target)
                                   : lower(graph_, main, std::get<BlockPlan>(chosen.plan), counters.tensor),
             planning_);
  KernelReport report = describe(seen, ranking(), chosen, lowered);
  add_summary(report, summary);
  std::vector<PlannedStep> steps;
  steps.emplace_back(launch_of(std::move(lowered), std::move(report)));
  if (combination) {
    steps.push_back(std::move(Planner(graph_, planning_, *std::move(combination), false).plan({})[0]));
    std::get<PlannedLaunch>(steps.back()).reports.clear();
  }
  return steps;
}

std::vector<PlannedStep> Planner::plan(const Summary& summary) const {
  if (const auto settled = planning_.settled.find(key_); settled != planning_.settled.end()) {
    std::vector<PlannedStep> steps = plan(summary, std::stoul(settled->second.choice));
    first_report(steps).schedule.push_back({"chosen", settled->second.reason});
    return steps;
  }
  const Candidates& candidates = ranking();
  std::vector<Loser> spilling;
  for (auto chosen = candidates.begin();;) {
    std::vector<PlannedStep> steps = plan(summary, chosen - candidates.begin());
    const kernel::Function& function = std::get<PlannedLaunch>(steps[0]).lowered.code[0].function;
    KernelReport& report = first_report(steps);
    const Spills* spills = planning_.spills_of(function);
    const auto leaner = std::find_if(chosen, candidates.end(), [&](const Candidate& other) {
      return other.demand.registers <= kRegistersAfterSpill * chosen->demand.registers;
    });
    if (spills == nullptr || leaner == candidates.end()) {
      if (!spilling.empty()) report.schedule.push_back({"replanned", "as the first plan spilled registers"});
      report.losers.insert(report.losers.begin(), spilling.begin(), spilling.end());
      return steps;
    }
    spilling.push_back({plan_text(chosen->plan), fmt::format("its compiler spilled {} registers", spills->vector)});
    chosen = leaner;
  }
}

}  // namespace steppe::schedule::gpu
