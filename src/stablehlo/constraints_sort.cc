#include <limits>

#include "stablehlo/constraints.h"
#include "stablehlo/op_checker.h"
#include "stablehlo/spelling.h"

namespace steppe::stablehlo {
namespace {

const std::vector<int64_t>& shape_with_axes(const OpChecker& checker) {
  const TensorType& operand = checker.operand(0);
  if (operand.shape.empty()) checker.fail("the operand has type {}, expected 1 or more axes", spell(operand));
  return operand.shape;
}

}  // namespace

void check_sort(OpChecker& checker) {
  const Op& op = checker.op();
  if (op.operands.empty()) checker.fail("got 0 operands, expected 1 or more");
  const std::vector<int64_t>& shape = shape_with_axes(checker);
  const int64_t rank = std::ssize(shape);
  checker.default_flag("is_stable");
  checker.set_default("dimension", int64_t{-1});
  checker.set("dimension", (checker.integer("dimension", -rank, rank - 1) + rank) % rank);

  std::vector<TensorType> pairs;
  for (size_t i = 0; i < op.operands.size(); ++i) {
    checker.expect_operand(i, {checker.operand(i).element, shape});
    pairs.insert(pairs.end(), 2, {checker.operand(i).element, {}});
  }
  checker.expect_types("result", op.results, checker.types_of(op.operands));
  checker.expect_region("comparator", op.regions[0], pairs, {{ElementType::kBool, {}}});
}

void check_top_k(OpChecker& checker) {
  constexpr int64_t kLongest = std::numeric_limits<std::int32_t>::max();
  std::vector<int64_t> shape = shape_with_axes(checker);
  if (shape.back() > kLongest) {
    checker.fail("the last axis has size {}, expected at most {} for indices of i32", shape.back(), kLongest);
  }
  shape.back() = checker.integer("k", 0, shape.back());
  const std::vector<TensorType> results = {{checker.operand(0).element, shape}, {ElementType::kInt32, shape}};
  checker.expect_types("result", checker.op().results, results);
}

}  // namespace steppe::stablehlo
