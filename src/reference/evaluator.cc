#include "reference/evaluator.h"

#include <algorithm>
#include <array>
#include <map>
#include <string_view>

#include "stablehlo/spelling.h"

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

const stablehlo::Function& top_k_comparator(const stablehlo::Module& module, const stablehlo::Function& caller,
                                            const Op& op) {
  const std::string& target = op.text("call_target_name");
  if (target != "ApproxTopK") throw SourceError(op.location, "the reference has no custom call @{}", printable(target));
  const auto expect = [&](bool holds) {
    if (!holds)
      throw SourceError(op.location, "ApproxTopK: the operands, results, axis and comparator do not fit together");
  };
  const auto& names = std::get<std::vector<std::string>>(op.attributes.at("called_computations"));
  const size_t count = op.results.size();
  expect(names.size() == 1 && count > 0 && op.operands.size() == 2 * count);
  const stablehlo::Function& comparator = module.functions[module.function_index.at(names[0])];
  const Region& body = comparator.body;
  expect(body.arguments.size() == 2 * count && body.results.size() == 1 &&
         comparator.value_types[body.results[0]] == TensorType{ElementType::kBool, {}});
  const Shape& shape = caller.value_types[op.operands[0]].shape;
  const Shape& kept = caller.value_types[op.results[0]].shape;
  const int64_t axis = op.integer("reduction_dim");
  expect(axis >= 0 && axis < std::ssize(shape) && kept.size() == shape.size() && kept[axis] <= shape[axis]);
  for (size_t d = 0; d < shape.size(); ++d) expect(std::cmp_equal(d, axis) || kept[d] == shape[d]);
  for (size_t i = 0; i < 2 * count; ++i) {
    const TensorType& input = caller.value_types[op.operands[i / 2]];
    expect(input.shape == shape && caller.value_types[op.results[i / 2]] == TensorType{input.element, kept} &&
           comparator.value_types[body.arguments[i]] == TensorType{input.element, {}});
  }
  return comparator;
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
