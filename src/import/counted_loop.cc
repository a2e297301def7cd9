#include "import/counted_loop.h"

#include <algorithm>

#include "stablehlo/op_checker.h"

namespace steppe::import {

using stablehlo::Op;
using stablehlo::ValueId;

std::optional<int64_t> turns_of(const ValueFlow& flow, const Op& loop) {
  const auto made_by = [&](ValueId value, std::string_view name) {
    const Op* op = flow.definition_of(value);
    return op != nullptr && op->name == name && op->varying_attributes.empty() ? op : nullptr;
  };
  const auto number = [&](ValueId value) -> std::optional<int64_t> {
    const Op* constant = made_by(value, "constant");
    if (constant == nullptr || !is_signed_integer(constant->literal("value").type.element)) return std::nullopt;
    return integers_of(constant->literal("value"))[0];
  };
  const stablehlo::Region& test = loop.regions[0];
  const stablehlo::Region& body = loop.regions[1];
  const Op* compare = made_by(test.results[0], "compare");
  if (compare == nullptr || compare->text("comparison_direction") != "LT") return std::nullopt;
  const size_t counter = std::ranges::find(test.arguments, compare->operands[0]) - test.arguments.begin();
  if (counter == test.arguments.size()) return std::nullopt;
  const Op* step = made_by(body.results[counter], "add");
  if (step == nullptr || step->operands[0] != body.arguments[counter] || number(step->operands[1]) != 1)
    return std::nullopt;
  const std::optional<int64_t> first = number(loop.operands[counter]);
  const std::optional<int64_t> end = number(compare->operands[1]);
  if (!first || !end || *first < 0) return std::nullopt;
  return std::max(*first, *end) - *first;
}

}  // namespace steppe::import
