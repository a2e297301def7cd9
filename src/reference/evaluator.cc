#include "reference/evaluator.h"

#include <algorithm>
#include <array>
#include <map>
#include <string_view>

namespace steppe::reference {
namespace {

using stablehlo::Op;
using stablehlo::Region;
using stablehlo::ValueId;

void note_values(const Op& op, size_t place, std::map<ValueId, size_t>& last_place) {
  for (ValueId id : op.operands) last_place[id] = place;
  for (ValueId id : op.results) last_place[id] = place;
  for (const Region& region : op.regions) {
    for (const Op& inner : region.ops) note_values(inner, place, last_place);
    for (ValueId id : region.results) last_place[id] = place;
  }
}

bool is_dense(const ArrayView& view) {
  if (view.byte_strides.empty() || view.type.element_count() == 0) return true;
  if (view.byte_strides.size() != view.type.shape.size()) return false;
  int64_t stride = size_of(view.type.element);
  for (size_t d = view.type.shape.size(); d-- > 0;) {
    if (view.type.shape[d] != 1 && view.byte_strides[d] != stride) return false;
    stride *= view.type.shape[d];
  }
  return true;
}

}  // namespace

void check_arguments(const stablehlo::Function& function, std::span<const ArrayView> arguments) {
  const std::vector<ValueId>& formals = function.body.arguments;
  if (arguments.size() != formals.size()) {
    throw InputError(fmt::format("got {} arguments, expected {}", arguments.size(), formals.size()));
  }
  for (size_t i = 0; i < formals.size(); ++i) {
    const TensorType& expected = function.value_types[formals[i]];
    if (arguments[i].type != expected) {
      throw InputError(
          fmt::format("argument {}: got {}, expected {}", i, to_string(arguments[i].type), to_string(expected)));
    }
    if (!is_dense(arguments[i])) throw InputError(fmt::format("argument {}: got strided data, expected dense", i));
  }
}

std::vector<std::vector<ValueId>> dead_after_each_op(const Region& body) {
  std::map<ValueId, size_t> last_place;
  for (size_t i = 0; i < body.ops.size(); ++i) note_values(body.ops[i], i, last_place);
  for (ValueId id : body.results) last_place.erase(id);
  std::vector<std::vector<ValueId>> dead(body.ops.size());
  for (const auto& [id, place] : last_place) dead[place].push_back(id);
  return dead;
}

const Op* single_combiner(const Region& region) {
  constexpr auto kCommutative =
      std::to_array<std::string_view>({"add", "multiply", "minimum", "maximum", "and", "or", "xor"});
  if (region.ops.size() != 1) return nullptr;
  const Op& op = region.ops[0];
  const bool combines = std::ranges::is_permutation(op.operands, region.arguments) && op.results == region.results;
  return combines && std::ranges::find(kCommutative, op.name) != kCommutative.end() ? &op : nullptr;
}

std::vector<size_t> possible_branches(const Op& op, const Interval& selector) {
  const int64_t low = selector.low.as_signed();
  const int64_t high = selector.high.as_signed();
  const int64_t last = std::ssize(op.regions) - 1;
  std::vector<size_t> branches;
  for (int64_t i = 0; i <= last; ++i) {
    const int64_t value = op.name == "if" ? 1 - i : i;
    const bool is_default = op.name == "case" && i == last && (low < 0 || high > last);
    if ((low <= value && value <= high) || is_default) branches.push_back(i);
  }
  return branches;
}

}  // namespace steppe::reference
