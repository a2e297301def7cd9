#include "import/value_flow.h"

#include <algorithm>

namespace steppe::import {
namespace {

using stablehlo::Op;
using stablehlo::Region;
using stablehlo::ValueId;

const Op* definition_in(const Region& region, ValueId value) {
  for (const Op& op : region.ops) {
    if (std::ranges::find(op.results, value) != op.results.end()) return &op;
    for (const Region& inner : op.regions) {
      if (const Op* found = definition_in(inner, value)) return found;
    }
  }
  return nullptr;
}

void mark_needed(const Region& region, std::vector<bool>& is_needed) {
  for (ValueId value : region.results) is_needed[value] = true;
  for (size_t i = region.ops.size(); i-- > 0;) {
    const Op& op = region.ops[i];
    const bool may_have_effect =
        op.results.empty() || !op.regions.empty() || op.name == "call" || op.name == "custom_call";
    if (!may_have_effect && std::ranges::none_of(op.results, [&](ValueId value) -> bool { return is_needed[value]; })) {
      continue;
    }
    for (ValueId value : op.operands) is_needed[value] = true;
    for (const Region& inner : op.regions) mark_needed(inner, is_needed);
  }
}

}  // namespace

const Op* definition_of(const stablehlo::Function& function, ValueId value) {
  return definition_in(function.body, value);
}

std::vector<bool> needed_results(const stablehlo::Function& function, const Op& op) {
  std::vector<bool> is_needed(function.value_types.size());
  mark_needed(function.body, is_needed);
  std::vector<bool> results;
  results.reserve(op.results.size());
  for (ValueId value : op.results) results.push_back(is_needed[value]);
  return results;
}

}  // namespace steppe::import
