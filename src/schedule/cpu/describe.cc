#include "schedule/cpu/describe.h"

#include <fmt/format.h>

#include <algorithm>

namespace steppe::schedule::cpu {
namespace {

// Such as "i0=4 i2=32", for the axes that `keeps`.
std::string list_axes(const PerAxis& values, const std::function<bool(int)>& keeps) {
  std::vector<std::string> parts;
  for (int axis = 0; axis < std::ssize(values); ++axis) {
    if (keeps(axis)) parts.push_back(fmt::format("i{}={}", axis, values[axis]));
  }
  return fmt::format("{}", fmt::join(parts, " "));
}

std::string axes_text(const NestShape& shape) {
  const std::string outputs = list_axes(shape.sizes, [&](int axis) { return !shape.is_reduction(axis); });
  const std::string reduced = list_axes(shape.sizes, [&](int axis) { return shape.is_reduction(axis); });
  const std::string sequential =
      list_axes(shape.sizes, [&](int axis) { return contains(shape.sequential_axes, axis); });
  if (!sequential.empty()) return fmt::format("{}, updating in order over {}", outputs, sequential);
  return fmt::format("{}{}{}", outputs.empty() ? "one element" : outputs,
                     reduced.empty()    ? ""
                     : shape.is_scan    ? ", scanning over "
                     : shape.is_ordered ? ", folding in order over "
                                        : ", reducing over ",
                     reduced);
}

std::string tile_text(const Tiling& tiling) {
  if (tiling.vector_axis == kNoAxis) return "scalar";
  return fmt::format("{} lanes along i{}, register tile {}", tiling.lanes, tiling.vector_axis,
                     list_axes(tiling.tile, [&](int axis) { return tiling.tile[axis] > 1; }));
}

std::string schedule_text(const Plan& plan, const Layout& layout) {
  std::string text = tile_text(plan.tiling);
  if (layout.main.multiplies_pairs) text += "; multiplies pairs of bfloat16";
  if (plan.packs[0] || plan.packs[1]) {
    text += fmt::format("; packs {}", plan.packs[0] && plan.packs[1] ? "both operands"
                                      : plan.packs[0]                ? "the left operand"
                                                                     : "the right operand");
  }
  if (plan.is_staged) text += "; stages the sums in scratch";
  std::vector<int> loops = layout.tiling.order;
  std::erase_if(loops, [&](int axis) { return layout.sizes[axis] <= plan.tiling.tile[axis]; });
  if (!loops.empty()) text += fmt::format("; loops i{}", fmt::join(loops, " i"));
  return text;
}

std::string blocks_text(const Candidate& candidate, const Layout& layout) {
  const auto counted = [](double count, std::string_view noun) {
    return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
  };
  const std::string cut = list_axes(layout.sizes, [&](int axis) { return layout.grid[axis].count > 1; });
  std::string text =
      fmt::format("{}; {} on {}", cut.empty() ? "whole" : cut, counted(layout.tasks * candidate.plan.parts, "task"),
                  counted(candidate.cost.threads, "thread"));
  if (candidate.plan.parts > 1) text += fmt::format("; the reduction is split {} ways", candidate.plan.parts);
  return text;
}

std::string indices_text(const ir::Compute& compute, const LoweredLaunch& lowered) {
  int in_lanes = 0;
  for (const EmittedNest& nest : lowered.nests) in_lanes = std::max(in_lanes, nest.index_bits);
  int from_data = 0;
  const auto count = [&](const ir::Shifts& shifts) {
    for (const auto& [dimension, shift] : shifts) from_data = std::max(from_data, bit_width(compute.body[shift].type));
  };
  for (ir::ScalarId load : compute.loads()) count(compute.body[load].shifts());
  for (const ir::Store& store : compute.stores) count(store.shifts);
  return fmt::format("64-bit addresses, {} in lanes{}", in_lanes == 0 ? "none" : fmt::format("{}-bit", in_lanes),
                     from_data == 0 ? "" : fmt::format(", {}-bit from data", from_data));
}

}  // namespace

std::vector<ReportLine> describe(const Problem& problem, const std::vector<Candidate>& candidates,
                                 const LoweredLaunch& lowered) {
  const Candidate& chosen = candidates[0];
  const Layout layout = *lay_out(problem, chosen.plan);
  std::vector<ReportLine> lines{
      {"axes", axes_text(problem.shape)},
      {"schedule", schedule_text(chosen.plan, layout)},
      {"blocks", blocks_text(chosen, layout)},
      {"indices", indices_text(problem.compute, lowered)},
  };
  const auto streams = [](const EmittedNest& nest) {
    return std::ranges::any_of(nest.function.buffers, &kernel::Buffer::is_streamed);
  };
  if (std::ranges::any_of(lowered.nests, streams)) lines[1].text += "; stores past the caches";
  const auto permutes = [](const EmittedNest& nest) {
    return std::ranges::count(nest.function.code, kernel::Opcode::kPermute, &kernel::Instruction::opcode) != 0;
  };
  if (std::ranges::any_of(lowered.nests, permutes)) lines[1].text += "; gathers nearby lanes by a permute";
  const auto rival = std::ranges::find_if(candidates, [&](const Candidate& candidate) {
    return candidate.plan.tiling.vector_axis != chosen.plan.tiling.vector_axis;
  });
  if (rival != candidates.end()) {
    lines.push_back({"runner-up", fmt::format("{}; predicted to cost {:.2f} times as much",
                                              tile_text(rival->plan.tiling), rival->cost.score / chosen.cost.score)});
  }
  return lines;
}

double count_operations(const ir::Compute& compute) {
  double count = compute.volume() * static_cast<double>(compute.reductions.size());
  const auto add = [&](const std::vector<ir::ScalarId>& roots, AxisSet axes) {
    for (ir::ScalarId id : compute.body.needed_by(roots)) {
      const ir::Scalar& scalar = compute.body[id];
      const bool only_moves = scalar.op == ScalarOp::kConvert || scalar.op == ScalarOp::kBitcast;
      if (scalar.kind == ir::Scalar::Kind::kArithmetic && !only_moves) count += compute.volume(scalar.axes & axes);
    }
  };
  add(compute.term_roots(), ~AxisSet{0});
  add(compute.store_roots(), compute.output_axes());
  return count;
}

}  // namespace steppe::schedule::cpu
