#include "schedule/cpu/describe.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/arithmetic.h"
#include "base/text.h"

namespace steppe::schedule::cpu {
namespace {

std::string schedule_text(const Plan& plan, const Layout& layout) {
  std::string text = tile_text(plan.tiling);
  if (layout.main.dot) {
    const kernel::DotInstruction& row = layout.main.dot->row();
    text += fmt::format("; multiplies {} of {}", row.terms == 2 ? "pairs" : "fours", name_of(row.left));
    if (row.right != row.left) text += fmt::format(" and {}", name_of(row.right));
  }
  if (layout.main.uses_matrices()) text += " in matrix registers";
  if (plan.packs[0] || plan.packs[1]) {
    text += fmt::format("; packs {}", plan.packs[0] && plan.packs[1] ? "both operands"
                                      : plan.packs[0]                ? "the left operand"
                                                                     : "the right operand");
  }
  if (plan.is_staged) text += "; stages the sums in scratch";
  if (plan.preloads) text += "; prefetches the next block";
  std::vector<int> loops = layout.tiling.order;
  std::erase_if(loops, [&](int axis) { return layout.sizes[axis] <= plan.tiling.tile[axis]; });
  if (!loops.empty()) text += fmt::format("; loops i{}", fmt::join(loops, " i"));
  return text;
}

std::string blocks_text(const Candidate& candidate, const Layout& layout) {
  PerAxis counts(layout.grid.size());
  std::ranges::transform(layout.grid, counts.begin(), &GridAxis::count);
  const std::string cut = list_axes(layout.sizes, tiled_axes(counts));
  std::string text =
      fmt::format("{}; {} on {}", cut.empty() ? "whole" : cut, counted(layout.tasks * candidate.plan.parts, "task"),
                  counted(candidate.cost.threads, "thread"));
  if (candidate.plan.parts > 1) text += fmt::format("; the reduction is split {} ways", candidate.plan.parts);
  return text;
}

std::string indices_text(const ir::Compute& compute, const LoweredLaunch& lowered) {
  int in_lanes = 0;
  for (const EmittedStage& nest : lowered.code) in_lanes = std::max(in_lanes, nest.index_bits);
  int from_data = 0;
  const auto count = [&](const ir::Shifts& shifts) {
    for (const auto& [dimension, shift] : shifts) from_data = std::max(from_data, bit_width(compute.body[shift].type));
  };
  for (ir::ScalarId load : compute.loads()) count(compute.body[load].shifts());
  for (const ir::Store& store : compute.stores) count(store.shifts);
  return fmt::format("64-bit offsets, {} in lanes{}", in_lanes == 0 ? "none" : fmt::format("{}-bit", in_lanes),
                     from_data == 0 ? "" : fmt::format(", {}-bit from data", from_data));
}

double lane_share(const Problem& problem, const Tiling& tiling) {
  const double widest = static_cast<double>(problem.target.vector_bytes) / problem.shape.widest_bytes;
  if (tiling.vector_axis == kNoAxis) return 1 / widest;
  const int64_t size = problem.shape.sizes[tiling.vector_axis];
  return static_cast<double>(size) / static_cast<double>(ceil_div(size, tiling.lanes)) /
         std::max<double>(widest, tiling.lanes);
}

// The part of the cost in which the loser falls furthest behind.
std::string reason_of(const Problem& problem, const Candidate& loser, const Candidate& winner) {
  const PlanCost& lost = loser.cost;
  const PlanCost& won = winner.cost;
  const double lanes = lane_share(problem, loser.plan.tiling);
  const bool has_idle_lanes = lanes < 0.9 * lane_share(problem, winner.plan.tiling);
  const auto unshared = [](const PlanCost& cost) {
    return (cost.cycles * cost.threads) - cost.computing - cost.waiting - cost.copying;
  };
  const std::array<std::pair<double, std::string>, 5> gaps{{
      {lost.computing - won.computing,
       has_idle_lanes ? fmt::format("it fills only {:.0f}% of the lanes", 100 * lanes) : "it runs more instructions"},
      {lost.waiting - won.waiting, "it waits longer for memory"},
      {lost.copying - won.copying, "it packs and copies more"},
      {lost.threads < won.threads ? lost.cycles : unshared(lost) - unshared(won), "it leaves threads idle"},
      {(lost.score - lost.cycles) - (won.score - won.cycles), "it takes longer to compile"},
  }};
  return fmt::format("predicted to cost {:.2f} times as much, as {}", lost.score / won.score,
                     std::ranges::max_element(gaps)->second);
}

// The best one of each other vector axis.
std::vector<Loser> losers_of(const Problem& problem, const std::vector<Candidate>& candidates) {
  constexpr size_t kMostListed = 3;
  std::vector<Loser> losers;
  std::set<int> vector_axes;
  for (const Candidate& candidate : candidates) {
    const bool is_new = vector_axes.insert(candidate.plan.tiling.vector_axis).second;
    if (!is_new || &candidate == candidates.data() || losers.size() == kMostListed) continue;
    losers.push_back({tile_text(candidate.plan.tiling), reason_of(problem, candidate, candidates[0])});
  }
  return losers;
}

Traits traits_of(const Problem& problem, const Candidate& chosen, const Layout& layout) {
  const int along = chosen.plan.tiling.vector_axis;
  const auto is_strided = [&](const NestAccess& access) {
    return along != kNoAxis && std::abs(access.strides[along]) > 1;
  };
  const auto scalars = problem.compute.body.scalars();
  const bool is_wide = std::ranges::count(scalars, ElementType::kFloat64, &ir::Scalar::type) != 0;
  const std::optional<DotUse>& dot = problem.shape.dot;
  Traits traits = problem.traits();
  traits.lane_share = lane_share(problem, chosen.plan.tiling);
  traits.threads = chosen.cost.threads;
  traits.is_product = !problem.operands.empty();
  traits.is_strided = std::ranges::any_of(layout.main.accesses, is_strided);
  traits.operation_cost = dot ? dot->row().time / dot->row().terms : is_wide ? 2 : 1;
  return traits;
}

std::vector<Piece> pieces_of(const Launch& launch) {
  std::vector<Piece> pieces;
  pieces.reserve(launch.stages.size());
  for (const Stage& stage : launch.stages) {
    pieces.push_back({stage.when == Stage::When::kOnChange   ? Job::kPacking
                      : stage.when == Stage::When::kLastStep ? Job::kStoring
                                                             : Job::kComputing});
  }
  return pieces;
}

}  // namespace

std::string tile_text(const Tiling& tiling) {
  if (tiling.vector_axis == kNoAxis) return "scalar";
  return fmt::format("{} lanes along i{}, register tile {}", tiling.lanes, tiling.vector_axis,
                     list_axes(tiling.tile, tiled_axes(tiling.tile)));
}

KernelReport describe(const Problem& problem, const std::vector<Candidate>& candidates, const LoweredLaunch& lowered) {
  const Candidate& chosen = candidates[0];
  const Layout layout = *lay_out(problem, chosen.plan);
  std::vector<ReportLine> lines{
      {"axes", axes_text(problem.compute)},
      {"schedule", schedule_text(chosen.plan, layout)},
      {"blocks", blocks_text(chosen, layout)},
      {"indices", indices_text(problem.compute, lowered)},
  };
  std::vector<std::string> varying;
  for (int axis = 0; axis < problem.compute.axis_count(); ++axis) {
    const std::optional<Expr>& size = problem.compute.axes[axis].size;
    if (size && size->is_size()) varying.push_back(fmt::format("i{}={}", axis, to_string(*size)));
  }
  if (!varying.empty()) lines[0].text += fmt::format("; those are typical of {}", fmt::join(varying, ", "));
  for (const bool written : {false, true}) {
    const auto is_streamed = [&](const kernel::Buffer& it) { return it.is_streamed && it.written == written; };
    const auto streams = [&](const EmittedStage& nest) {
      return std::ranges::any_of(nest.function.buffers, is_streamed);
    };
    if (std::ranges::any_of(lowered.code, streams))
      lines[1].text += written ? "; stores past the caches" : "; loads past the caches";
  }
  const auto permutes = [](const EmittedStage& nest) {
    return std::ranges::count(nest.function.code, kernel::Opcode::kPermute, &kernel::Instruction::opcode) != 0;
  };
  if (std::ranges::any_of(lowered.code, permutes)) lines[1].text += "; gathers nearby lanes by a permute";
  return {.schedule = std::move(lines),
          .losers = losers_of(problem, candidates),
          .bytes = problem.bytes,
          .cycles = chosen.cost.cycles,
          .traits = traits_of(problem, chosen, layout),
          .pieces = pieces_of(lowered.launch)};
}

}  // namespace steppe::schedule::cpu
