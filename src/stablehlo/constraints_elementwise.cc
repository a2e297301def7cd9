#include <algorithm>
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

// Narrower types would be rounded twice.
void check_fma(OpChecker& checker) {
  check_elementwise(checker);
  checker.expect_one_of("the element type", short_name(checker.operand(0).element), {"f32", "f64"});
}

void check_predicate(OpChecker& checker) { checker.expect_result({ElementType::kBool, checker.operand(0).shape}); }

void check_convert(OpChecker& checker) { checker.expect_result({checker.result().element, checker.operand(0).shape}); }

void check_part(OpChecker& checker) {
  checker.expect_result({part_type(checker.operand(0).element), checker.operand(0).shape});
}

void check_complex(OpChecker& checker) {
  const TensorType& part = checker.operand(0);
  checker.expect_one_of("the parts' type", short_name(part.element), {"f32", "f64"});
  checker.expect_operand(1, part);
  const bool is_single = part.element == ElementType::kFloat32;
  checker.expect_result({is_single ? ElementType::kComplex64 : ElementType::kComplex128, part.shape});
}

void check_conj(OpChecker& checker) {
  check_elementwise(checker);
  if (!is_complex(checker.operand(0).element)) checker.become_identity();
}

// The narrower side has one more axis, along which the pieces of an element lie.
void check_bitcast_convert(OpChecker& checker) {
  const TensorType& operand = checker.operand(0);
  const TensorType& result = checker.result();
  const int from = bit_width(operand.element);
  const int to = bit_width(result.element);
  if (is_complex(operand.element) != is_complex(result.element) || std::max(from, to) % std::min(from, to) != 0) {
    checker.fail("got {} and {}, expected both or neither to be complex, and one width to divide the other",
                 short_name(operand.element), short_name(result.element));
  }
  std::vector<int64_t> shape = operand.shape;
  if (from > to) shape.push_back(from / to);
  if (from < to) {
    if (shape.empty() || shape.back() != to / from) {
      checker.fail("the operand has type {}, expected a last axis of size {}", spell(operand), to / from);
    }
    shape.pop_back();
  }
  checker.expect_result({result.element, shape});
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
  const std::string_view usual_order = is_float(part_type(element)) ? "FLOAT" : integer_order;
  if (!checker.has("compare_type") || op.text("compare_type") == "NOTYPE") {
    checker.set("compare_type", std::string(usual_order));
  } else if (is_float(element)) {
    checker.expect_one_of("compare_type", op.text("compare_type"), {"FLOAT", "TOTALORDER"});
  } else {
    checker.expect_one_of("compare_type", op.text("compare_type"), {usual_order});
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
