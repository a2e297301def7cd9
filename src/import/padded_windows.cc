#include "import/padded_windows.h"

#include <algorithm>
#include <cstring>

#include "import/scalar_region.h"
#include "ops/elementwise.h"

namespace steppe::import {
namespace {

using stablehlo::Op;

bool is_identity(const Op* constant, ScalarOp combiner, ElementType type) {
  if (constant == nullptr || constant->name != "constant") return false;
  const uint64_t identity = identity_bits(combiner, ops::widened(type));
  // Only zero has the same bits in a narrow float.
  if (is_narrow_float(type) && identity != 0) return false;
  return std::memcmp(constant->literal("value").bytes->data(), &identity, size_of(type)) == 0;
}

bool all_equal(const std::vector<int64_t>& numbers, int64_t value) {
  return std::ranges::count(numbers, value) == std::ssize(numbers);
}

}  // namespace

std::optional<Op> with_own_padding(const stablehlo::Function& function, const ValueFlow& flow, const Op& op) {
  if (op.name != "reduce_window" || op.results.size() != 1) return std::nullopt;
  const Op* pad = flow.definition_of(op.operands[0]);
  const auto combiners = combiners_of(op.regions[0]);
  const ElementType type = function.value_types[op.results[0]].element;
  if (pad == nullptr || pad->name != "pad" || !combiners || function.value_types[pad->operands[0]].element != type ||
      !is_identity(flow.definition_of(pad->operands[1]), (*combiners)[0], type))
    return std::nullopt;
  if (!all_equal(op.integers("padding"), 0) || !all_equal(op.integers("base_dilations"), 1)) return std::nullopt;

  std::vector<int64_t> padding;
  std::vector<int64_t> dilations;
  for (int64_t interior : pad->integers("interior_padding")) {
    padding.push_back(pad->integers("edge_padding_low")[dilations.size()]);
    padding.push_back(pad->integers("edge_padding_high")[dilations.size()]);
    dilations.push_back(interior + 1);
  }
  Op merged = op;
  merged.operands[0] = pad->operands[0];
  merged.attributes["padding"] = std::move(padding);
  merged.attributes["base_dilations"] = std::move(dilations);
  return merged;
}

}  // namespace steppe::import
