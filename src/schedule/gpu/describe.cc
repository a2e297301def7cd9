#include "schedule/gpu/describe.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

namespace steppe::schedule::gpu {
namespace {

std::string text_of(const ThreadPlan& plan) {
  const AxisSet tiled = tiled_axes(plan.tile);
  std::string text = tiled == 0 ? "one element at a time" : "register tile " + list_axes(plan.tile, tiled);
  if (!plan.output_order.empty() && !plan.sharers_are_adjacent)
    text += fmt::format(", threads along i{}", plan.output_order[0]);
  if (plan.sharers > 1) {
    text +=
        fmt::format("; {} threads share each sum{}", plan.sharers, plan.sharers_are_adjacent ? ", in subgroups" : "");
  }
  if (plan.owners > 1)
    text += fmt::format("; {} threads go through the updates, each for its own elements", plan.owners);
  return text;
}

std::string text_of(const BlockPlan& plan) {
  std::string text =
      fmt::format("tiles of {}x{} in shared memory, {} terms a step; {}x{} sums ", plan.tile[0], plan.tile[1],
                  plan.step, plan.tile[0] / plan.workers[0], plan.tile[1] / plan.workers[1]);
  if (plan.multiplies_tiles()) {
    const kernel::DotInstruction& row = row_of(*plan.product.dot);
    text += fmt::format("for each {} threads, on {} by {}", row.tile.threads,
                        row.unit == kernel::DotUnit::kTensorCores ? "tensor cores" : "matrix engines", row.name);
  } else {
    text += "in each thread";
  }
  if (plan.has_async_copies()) text += fmt::format("; asynchronous copies in {} stages", plan.stages);
  if (std::ranges::any_of(plan.stagings, &Staging::is_transposed)) text += "; ldmatrix transposes";
  if (plan.combines_parts) text += "; the last block adds the parts";
  return text;
}

// The best of each other kind.
std::vector<Loser> losers_of(std::span<const Candidate> ranking, const Candidate& chosen) {
  constexpr size_t kMostListed = 3;
  const auto kind_of = [](const Candidate& candidate) {
    const auto* threads = std::get_if<ThreadPlan>(&candidate.plan);
    return std::tuple(threads != nullptr, threads != nullptr && threads->sharers > 1, candidate.demand.parts > 1);
  };
  std::set kinds{kind_of(chosen)};
  std::vector<Loser> losers;
  for (const Candidate& candidate : ranking) {
    if (candidate.cycles < chosen.cycles || losers.size() == kMostListed || !kinds.insert(kind_of(candidate)).second)
      continue;
    const int parts = candidate.demand.parts;
    const bool is_for_parts = candidate.bound == chosen.bound && parts > chosen.demand.parts;
    losers.push_back({plan_text(candidate.plan) + (parts > 1 ? fmt::format("; split {} ways", parts) : ""),
                      fmt::format("predicted to cost {:.2f} times as much, as {}", candidate.cycles / chosen.cycles,
                                  is_for_parts ? "its parts must be combined" : candidate.bound)});
  }
  return losers;
}

}  // namespace

Traits traits_of(const Problem& problem, const Candidate& chosen) {
  const kernel::GpuTarget& target = problem.target;
  const auto scalars = problem.compute.body.scalars();
  const auto* blocks = std::get_if<BlockPlan>(&chosen.plan);
  Traits traits = problem.traits();
  traits.is_product = problem.compute.is_contraction();
  traits.is_on_gpu = true;
  traits.core_share = std::min(1.0, chosen.demand.blocks / target.cores);
  if (blocks != nullptr && blocks->multiplies_tiles()) {
    traits.operation_cost = 2 * target.float32_rate / (target.tile_rate * blocks->product.terms_in_word());
  } else if (std::ranges::count(scalars, ElementType::kFloat64, &ir::Scalar::type) != 0) {
    traits.operation_cost = target.float32_rate / target.float64_rate;
  }
  return traits;
}

std::string plan_text(const Plan& plan) {
  return std::visit([](const auto& kind) { return text_of(kind); }, plan);
}

void add_launch_lines(KernelReport& report, const Lowered& lowered, const kernel::GpuTarget& target, int parts) {
  const kernel::Function& function = lowered.function;
  std::string blocks =
      fmt::format("{} of {} threads on {} cores", typical(lowered.blocks), function.threads, target.cores);
  if (function.shared_bytes > 0) blocks += fmt::format(", each with {} bytes of shared memory", function.shared_bytes);
  if (parts > 1) blocks += fmt::format("; the reduction is split {} ways", parts);
  report.schedule.push_back({"blocks", std::move(blocks)});
  report.schedule.push_back({"indices", fmt::format("{}-bit", lowered.index_bits)});
}

KernelReport describe(const Problem& problem, std::span<const Candidate> ranking, const Candidate& chosen,
                      const Lowered& lowered) {
  KernelReport report{.schedule = {{"axes", axes_text(problem.compute)}, {"schedule", plan_text(chosen.plan)}},
                      .losers = losers_of(ranking, chosen),
                      .bytes = problem.bytes,
                      .cycles = chosen.cycles,
                      .traits = traits_of(problem, chosen)};
  add_launch_lines(report, lowered, problem.target, chosen.demand.parts);
  return report;
}

}  // namespace steppe::schedule::gpu
