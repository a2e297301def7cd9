#include "import/value_flow.h"

#include <algorithm>

namespace steppe::import {

using stablehlo::ValueId;

ValueFlow::ValueFlow(const stablehlo::Function& function, const std::vector<bool>& needs_result)
    : definitions_(function.value_types.size()), is_needed_(function.value_types.size()) {
  for (size_t i = 0; i < needs_result.size(); ++i) {
    if (needs_result[i]) is_needed_[function.body.results[i]] = true;
  }
  walk(function.body);
}

void ValueFlow::walk(const stablehlo::Region& region) {
  for (size_t i = region.ops.size(); i-- > 0;) {
    const stablehlo::Op& op = region.ops[i];
    for (ValueId value : op.results) definitions_[value] = &op;
    const bool may_have_effect =
        op.results.empty() || !op.regions.empty() || op.name == "call" || op.name == "custom_call";
    if (!may_have_effect && std::ranges::none_of(op.results, [&](ValueId value) { return is_needed(value); })) continue;
    for (ValueId value : op.operands) is_needed_[value] = true;
    for (const stablehlo::Region& inner : op.regions) {
      for (ValueId value : inner.results) is_needed_[value] = true;
      walk(inner);
    }
  }
}

}  // namespace steppe::import
