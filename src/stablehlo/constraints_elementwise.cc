#include <limits>

#include "stablehlo/constraints.h"
#include "stablehlo/op_checker.h"
#include "stablehlo/spelling.h"

namespace steppe::stablehlo {
namespace {


void expect_scalar_or(const OpChecker& checker, size_t index, const TensorType& full) {
  const TensorType scalar{full.element, {}};
  checker.expect_operand(index, checker.operand(index).shape.empty() ? scalar : full);
}

}  // namespace

void check_elementwise(OpChecker& checker) {
  for (size_t i = 1; i < checker.op().operands.size(); ++i) checker.expect_operand(i, checker.operand(0));
  checker.expect_result(checker.operand(0));
}

void check_approximation(OpChecker& checker) {
  check_elementwise(checker);
  // TOLERANCE asks for an error bound, which a compiler that cannot promise it has to refuse.
  if (checker.has("mode")) {
    checker.expect_one_of("the mode of result_accuracy", checker.op().text("mode"), {"DEFAULT", "HIGHEST"});
  }
}

void check_predicate(OpChecker& checker) { checker.expect_result({ElementType::kBool, checker.operand(0).shape}); }

void check_convert(OpChecker& checker) { checker.expect_result({checker.result().element, checker.operand(0).shape}); }

void check_bitcast_convert(OpChecker& checker) {
  if (bit_width(checker.operand(0).element) != bit_width(checker.result().element)) {
    checker.fail("unsupported change of element size from {} to {}, expected elements of the same size",
                 spell(checker.operand(0)), spell(checker.result()));
  }
  check_convert(checker);
}

void check_reduce_precision(OpChecker& checker) {
  checker.integer("exponent_bits", 1, std::numeric_limits<std::int32_t>::max());
  checker.integer("mantissa_bits", 0, std::numeric_limits<std::int32_t>::max());
  check_elementwise(checker);
}

void check_compare(OpChecker& checker) {
  const Op& op = checker.op();
  checker.expect_operand(1, checker.operand(0));
  check_predicate(checker);
  checker.expect_one_of("comparison_direction", op.text("comparison_direction"), {"EQ", "NE", "GE", "GT", "LE", "LT"});

  const ElementType element = checker.operand(0).element;
  const std::string_view integer_order = is_signed_integer(element) ? "SIGNED" : "UNSIGNED";
  if (!checker.has("compare_type") || op.text("compare_type") == "NOTYPE") {
    checker.set("compare_type", std::string(is_float(element) ? "FLOAT" : integer_order));
  } else if (is_float(element)) {
    checker.expect_one_of("compare_type", op.text("compare_type"), {"FLOAT", "TOTALORDER"});
  } else {
    checker.expect_one_of("compare_type", op.text("compare_type"), {integer_order});
  }
}

void check_select(OpChecker& checker) {
  expect_scalar_or(checker, 0, {ElementType::kBool, checker.operand(1).shape});
  checker.expect_operand(2, checker.operand(1));
  checker.expect_result(checker.operand(1));
}

void check_clamp(OpChecker& checker) {
  expect_scalar_or(checker, 0, checker.operand(1));
  expect_scalar_or(checker, 2, checker.operand(1));
  checker.expect_result(checker.operand(1));
}

}  // namespace steppe::stablehlo
