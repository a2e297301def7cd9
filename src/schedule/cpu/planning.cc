#include "schedule/cpu/planning.h"

#include <algorithm>
#include <sstream>

namespace steppe::schedule::cpu {
namespace {

// Calls `visit` on each number of a choice. A list's length comes before it.
template <typename Visit>
void for_each_field(Choice& choice, Visit visit) {
  const auto each = [&](auto&... fields) { (visit(fields), ...); };
  // A new field of the plan fails to compile here.
  auto& [tiling, blocks, packs, shares, is_staged, preloads, parts, loop_lead, task_lead, inner_reduction] =
      choice.candidate.plan;
  each(choice.algorithm, choice.problem, tiling.vector_axis, tiling.lanes, tiling.splits_borders, tiling.prefetches,
       packs[0], packs[1], is_staged, parts, loop_lead, task_lead, inner_reduction);
  for (PerAxis* list : {&tiling.tile, &blocks}) {
    size_t length = list->size();
    visit(length);
    list->resize(length);
    for (int64_t& item : *list) visit(item);
  }
  each(preloads, shares[0], shares[1]);
}

}  // namespace

double slowdown_of(const kernel::Function& function, Spills spills) {
  // Measured: one spill for each multiply-add costs about this share.
  constexpr double kCost = 0.6;
  const auto products = std::ranges::count(function.code, ScalarOp::kMultiplyAdd, &kernel::Instruction::op) +
                        std::ranges::count(function.code, kernel::Opcode::kAddDot, &kernel::Instruction::opcode);
  return products == 0 ? 1 : 1 + (kCost * (spills.vector + (spills.scalar / 2.0)) / static_cast<double>(products));
}

std::string encode(const Choice& choice) {
  std::string text;
  Choice copy = choice;
  for_each_field(copy, [&](auto field) { text += std::to_string(field) + " "; });
  return text;
}

Choice decode_choice(const std::string& text) {
  std::istringstream stream(text);
  Choice choice;
  for_each_field(choice, [&](auto& field) { stream >> field; });
  STEPPE_INVARIANT(!stream.fail());
  return choice;
}

}  // namespace steppe::schedule::cpu
