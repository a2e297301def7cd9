#include <algorithm>

#include "stablehlo/constraints.h"
#include "stablehlo/module_limits.h"
#include "stablehlo/op_checker.h"
#include "stablehlo/spelling.h"

namespace steppe::stablehlo {
namespace {

using Integers = std::vector<int64_t>;

// Gives the inputs' shape.
const Integers& check_inputs_and_initial_values(OpChecker& checker) {
  const Op& op = checker.op();
  const size_t count = op.results.size();
  if (count == 0 || op.operands.size() != 2 * count) {
    checker.fail("got {} and {}, expected an input and an initial value for each of 1 or more results",
                 counted(op.operands.size(), "operand"), counted(count, "result"));
  }
  const Integers& shape = checker.operand(0).shape;
  for (size_t i = 0; i < count; ++i) {
    checker.expect_operand(i, {checker.operand(i).element, shape});
    checker.expect_operand(count + i, {checker.operand(i).element, {}});
  }
  return shape;
}

Integers check_steps(OpChecker& checker, std::string_view name, size_t rank) {
  checker.set_default(name, Integers(rank, 1));
  return checker.integers(name, rank, 1, kMaxWindowStep);
}

// Gives the number of windows along each axis.
Integers check_windows(OpChecker& checker, const Integers& shape, const Integers& base_dilations,
                       const Integers& window_dilations) {
  const size_t rank = shape.size();
  const Integers sizes = checker.integers("window_dimensions", rank, 1, kMaxSize);
  const Integers strides = check_steps(checker, "window_strides", rank);
  checker.set_default("padding", Integers(2 * rank, 0));
  const Integers padding = checker.integers("padding", 2 * rank, -kMaxSize, kMaxSize);

  std::vector<double> input_spans(rank);
  std::vector<double> window_spans(rank);
  for (size_t i = 0; i < rank; ++i) {
    const auto longest_step = static_cast<double>(std::max({strides[i], base_dilations[i], window_dilations[i]}));
    input_spans[i] =
        std::max(longest_step, padded_span(shape[i], base_dilations[i], padding[2 * i], padding[(2 * i) + 1]));
    window_spans[i] = padded_span(sizes[i], window_dilations[i], 0, 0);
  }
  checker.expect_addressable("the padded and dilated input", input_spans);
  checker.expect_addressable("the dilated window", window_spans);

  Integers windows(rank);
  for (size_t i = 0; i < rank; ++i) {
    const int64_t padded = padding[2 * i] + dilated(shape[i], base_dilations[i]) + padding[(2 * i) + 1];
    const int64_t window = dilated(sizes[i], window_dilations[i]);
    windows[i] = window > padded ? 0 : ((padded - window) / strides[i]) + 1;
  }
  return windows;
}

}  // namespace

void check_map(OpChecker& checker) {
  const Op& op = checker.op();
  if (op.operands.empty()) checker.fail("got 0 operands, expected 1 or more");
  const Integers& shape = checker.operand(0).shape;
  if (!std::ranges::is_sorted(checker.axes("dimensions", shape.size()))) {
    checker.fail("dimensions is {}, expected ascending axes", spell(op.integers("dimensions")));
  }
  checker.integers("dimensions", shape.size());
  std::vector<TensorType> scalars;
  for (size_t i = 0; i < op.operands.size(); ++i) {
    checker.expect_operand(i, {checker.operand(i).element, shape});
    scalars.push_back({checker.operand(i).element, {}});
  }
  checker.expect_result({checker.result().element, shape});
  checker.expect_region("computation", op.regions[0], scalars, {{checker.result().element, {}}});
}

void check_reduce(OpChecker& checker) {
  const Integers& shape = check_inputs_and_initial_values(checker);
  checker.expect_combined(without_axes(shape, checker.axes("dimensions", shape.size())), "reducer",
                          checker.op().regions[0]);
}

void check_reduce_window(OpChecker& checker) {
  const Integers& shape = check_inputs_and_initial_values(checker);
  const Integers base_dilations = check_steps(checker, "base_dilations", shape.size());
  const Integers window_dilations = check_steps(checker, "window_dilations", shape.size());
  checker.expect_combined(check_windows(checker, shape, base_dilations, window_dilations), "reducer",
                          checker.op().regions[0]);
}

void check_select_and_scatter(OpChecker& checker) {
  const TensorType& operand = checker.operand(0);
  const TensorType scalar{operand.element, {}};
  const Integers undilated(operand.shape.size(), 1);
  if (operand.shape.empty()) checker.set_default("window_dimensions", Integers());
  checker.expect_operand(1, {operand.element, check_windows(checker, operand.shape, undilated, undilated)});
  checker.expect_operand(2, scalar);
  checker.expect_region("select", checker.op().regions[0], {scalar, scalar}, {{ElementType::kBool, {}}});
  checker.expect_combined(operand.shape, "scatter", checker.op().regions[1]);
}

}  // namespace steppe::stablehlo
