#include "stablehlo/constraints.h"
#include "stablehlo/op_checker.h"
#include "stablehlo/spelling.h"

namespace steppe::stablehlo {
namespace {

std::vector<TensorType> types_of(const Function& function, std::span<const ValueId> values) {
  std::vector<TensorType> types;
  types.reserve(values.size());
  for (const ValueId value : values) types.push_back(function.value_types[value]);
  return types;
}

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
  std::string callee = op.text("decomposition");
  op.attributes.clear();
  checker.set("callee", std::move(callee));
  check_call(checker);
  op.name = "call";
}

void check_optimization_barrier(OpChecker& checker) {
  checker.expect_types("result", checker.op().results, checker.types_of(checker.op().operands));
}

// On one device a sharding changes nothing.
void check_sharding(OpChecker& checker) {
  check_optimization_barrier(checker);
  checker.op().name = "optimization_barrier";
  checker.op().attributes.clear();
}

void check_custom_call_target(const Op& op) {
  const std::string& target = op.text("call_target_name");
  if (target != "Sharding") throw SourceError(op.location, "unsupported custom call @{}", printable(target));
}

void check_custom_call(OpChecker& checker) {
  check_custom_call_target(checker.op());
  check_sharding(checker);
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
