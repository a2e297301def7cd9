#include <algorithm>
#include <array>

#include "stablehlo/constraints.h"
#include "stablehlo/op_checker.h"
#include "stablehlo/spelling.h"

namespace steppe::stablehlo {
namespace {

bool is_namespaced(std::string_view name) {
  constexpr auto kNone = std::string_view::npos;
  constexpr std::string_view kAllowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.$";
  constexpr std::string_view kLetters = kAllowed.substr(0, kAllowed.find('0'));
  return name.find_first_not_of(kAllowed) == kNone && name.find_first_of(kLetters) == 0 &&
         name.find('.') < name.find('$') && name.find("..") == kNone && !name.ends_with('.');
}

void check_branches(OpChecker& checker, ElementType selector) {
  const Op& op = checker.op();
  checker.expect_operand(0, {selector, {}});
  const std::vector<TensorType> results = checker.types_of(op.results);
  for (size_t i = 0; i < op.regions.size(); ++i) {
    checker.expect_region(fmt::format("branch {}", i), op.regions[i], {}, results);
  }
}

// The op that a composite stands for, if it is one of ours. For complex numbers the decomposition is what defines it.
const OpSpec* native_op(OpChecker& checker, std::string_view name) {
  const Op& op = checker.op();
  const OpSpec* spec = name.starts_with("chlo.") ? find_op(name) : nullptr;
  if (spec == nullptr || std::cmp_not_equal(op.operands.size(), spec->operands) ||
      std::cmp_not_equal(op.results.size(), spec->results)) {
    return nullptr;
  }
  if (spec->check == check_elementwise) return is_float(checker.operand(0).element) ? spec : nullptr;
  const bool is_top_k = spec->check == check_top_k && checker.has("k") && !is_complex(checker.operand(0).element);
  const bool wants_smallest = checker.has("largest") && op.integer("largest") == 0;
  return is_top_k && !wants_smallest ? spec : nullptr;
}

// On one device these change nothing.
bool is_annotation(std::string_view target) {
  constexpr auto kTargets =
      std::to_array<std::string_view>({"Sharding", "LayoutConstraint", "annotate_device_placement", "MoveToDevice",
                                       "MoveToHost", "xla.sdy.FuncResultSharding"});
  return std::ranges::find(kTargets, target) != kTargets.end();
}

}  // namespace

void check_call(OpChecker& checker) {
  const Op& op = checker.op();
  const Function& callee = checker.module().callee(op);
  checker.expect_types("operand", op.operands, types_of(callee, callee.body.arguments));
  checker.expect_types("result", op.results, types_of(callee, callee.body.results));
}

void check_composite(OpChecker& checker) {
  Op& op = checker.op();
  const std::string& name = op.text("name");
  if (!is_namespaced(name)) {
    checker.fail("the name is '{}', expected one such as namespace.op", printable(name));
  }
  if (const OpSpec* spec = native_op(checker, name)) {
    op.name = spec->name;
    std::erase_if(op.attributes, [&](const auto& entry) { return spec->find_attribute(entry.first) == nullptr; });
    spec->check(checker);
    return;
  }
  std::string callee = op.text("decomposition");
  op.attributes.clear();
  checker.set("callee", std::move(callee));
  check_call(checker);
  op.name = "call";
}

void check_optimization_barrier(OpChecker& checker) {
  checker.expect_types("result", checker.op().results, checker.types_of(checker.op().operands));
}

void check_identity(OpChecker& checker) { checker.become_identity(); }

// Effects happen in the order of their ops, so a token carries nothing.
void check_after_all(OpChecker& checker) {
  const TensorType token = {ElementType::kBool, {0}};
  for (size_t i = 0; i < checker.op().operands.size(); ++i) checker.expect_operand(i, token);
  checker.expect_result(token);
  checker.become_constant(0);
}

void check_custom_call(OpChecker& checker) {
  using Names = std::vector<std::string>;
  Op& op = checker.op();
  const std::string& target = op.text("call_target_name");
  const bool changes_view = target == "SPMDFullToShardShape" || target == "SPMDShardToFullShape";
  if (changes_view && checker.types_of(op.operands) != checker.types_of(op.results)) {
    checker.fail("@{} splits a tensor among several devices, expected one", target);
  }
  if (changes_view || is_annotation(target)) {
    checker.become_identity();
    return;
  }
  checker.default_flag("has_side_effect");
  if (!checker.has("backend_config") || !std::holds_alternative<std::string>(op.attributes.at("backend_config"))) {
    checker.set("backend_config", std::string());
  }
  checker.set_default("called_computations", Names());
  const auto* functions = std::get_if<Names>(&op.attributes.at("called_computations"));
  if (functions == nullptr) checker.fail("called_computations is not a list of functions");
  for (const std::string& function : *functions) {
    if (!checker.module().function_index.contains(function)) checker.fail("@{} is not defined", printable(function));
  }
}

void check_while(OpChecker& checker) {
  const Op& op = checker.op();
  const std::vector<TensorType> carried = checker.types_of(op.operands);
  checker.expect_types("result", op.results, carried);
  checker.expect_region("cond", op.regions[0], carried, {{ElementType::kBool, {}}});
  checker.expect_region("body", op.regions[1], carried, carried);
}

void check_case(OpChecker& checker) {
  if (checker.op().regions.empty()) checker.fail("got 0 branches, expected 1 or more");
  check_branches(checker, ElementType::kInt32);
}

void check_if(OpChecker& checker) { check_branches(checker, ElementType::kBool); }

}  // namespace steppe::stablehlo
