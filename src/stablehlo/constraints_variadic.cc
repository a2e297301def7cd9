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

bool is_promotable(ElementType from, ElementType to) {
  return is_float(from) == is_float(to) && is_integer(from) == is_integer(to) && size_of(from) <= size_of(to);
}

bool is_namespaced(std::string_view name) {
  constexpr auto kNone = std::string_view::npos;
  constexpr std::string_view kAllowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.$";
  constexpr std::string_view kLetters = kAllowed.substr(0, kAllowed.find('0'));
  return name.find_first_not_of(kAllowed) == kNone && name.find_first_of(kLetters) == 0 &&
         name.find('.') < name.find('$') && name.find("..") == kNone && !name.ends_with('.');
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
  std::vector<TensorType> types;
  for (const ValueId operand : checker.op().operands) types.push_back(checker.type_of(operand));
  checker.expect_types("result", checker.op().results, types);
}

void check_reduce(OpChecker& checker) {
  const Op& op = checker.op();
  const size_t count = op.results.size();
  if (count == 0 || op.operands.size() != 2 * count) {
    checker.fail("got {} and {}, expected an input and an initial value for each of 1 or more results",
                 counted(op.operands.size(), "operand"), counted(count, "result"));
  }
  const std::vector<int64_t>& shape = checker.operand(0).shape;
  const std::vector<int64_t> kept = without_axes(shape, checker.axes("dimensions", shape.size()));

  std::vector<TensorType> results;
  std::vector<TensorType> scalars;
  for (size_t i = 0; i < count; ++i) {
    const ElementType input = checker.operand(i).element;
    const ElementType accumulator = checker.result(i).element;
    checker.expect_operand(i, {input, shape});
    checker.expect_operand(count + i, {input, {}});
    if (!is_promotable(input, accumulator)) {
      checker.fail("result {} has element type {}, expected {} or a wider type of its kind", i, short_name(accumulator),
                   short_name(input));
    }
    results.push_back({accumulator, kept});
    scalars.push_back({accumulator, {}});
  }
  checker.expect_types("result", op.results, results);

  std::vector<TensorType> arguments = scalars;
  arguments.insert(arguments.end(), scalars.begin(), scalars.end());
  checker.expect_types("reducer argument", op.regions[0].arguments, arguments);
  checker.expect_types("reducer result", op.regions[0].results, scalars);
}

}  // namespace steppe::stablehlo
