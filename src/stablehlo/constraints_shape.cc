#include <algorithm>
#include <limits>
#include <numeric>

#include "base/arithmetic.h"
#include "stablehlo/constraints.h"
#include "stablehlo/module_limits.h"
#include "stablehlo/op_checker.h"
#include "stablehlo/spelling.h"

namespace steppe::stablehlo {

void check_constant(OpChecker& checker) {
  checker.expect_result(checker.op().literal("value").type);
  checker.op().name = "constant";
}

void check_iota(OpChecker& checker) {
  checker.expect_elements("the result", checker.result(), Elements::kNumber);
  checker.axis("iota_dimension", checker.result().shape.size());
}

void check_broadcast(OpChecker& checker) {
  const TensorType& operand = checker.operand(0);
  TensorType expected{operand.element, checker.op().integers("broadcast_sizes")};
  if (expected.shape.size() > kMaxRank) {
    checker.fail("broadcast_sizes has {} elements, expected at most {}", expected.shape.size(), kMaxRank);
  }
  std::vector<int64_t> axes(operand.shape.size());
  std::iota(axes.begin(), axes.end(), std::ssize(expected.shape));
  expected.shape.insert(expected.shape.end(), operand.shape.begin(), operand.shape.end());
  checker.expect_result(expected);

  checker.op().name = "broadcast_in_dim";
  checker.op().attributes.clear();
  checker.set("broadcast_dimensions", std::move(axes));
}

void check_broadcast_in_dim(OpChecker& checker) {
  const TensorType& operand = checker.operand(0);
  const TensorType& result = checker.result();
  checker.expect_result({operand.element, result.shape});
  checker.integers("broadcast_dimensions", operand.shape.size());
  const std::vector<int64_t>& axes = checker.axes("broadcast_dimensions", result.shape.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    if (operand.shape[i] != 1 && operand.shape[i] != result.shape[axes[i]]) {
      checker.fail("axis {} of the operand has size {}, expected 1 or {} as axis {} of the result", i, operand.shape[i],
                   result.shape[axes[i]], axes[i]);
    }
  }
}

void check_transpose(OpChecker& checker) {
  const TensorType& operand = checker.operand(0);
  checker.integers("permutation", operand.shape.size());
  TensorType expected{operand.element, {}};
  for (const int64_t axis : checker.axes("permutation", operand.shape.size())) {
    expected.shape.push_back(operand.shape[axis]);
  }
  checker.expect_result(expected);
}

void check_reshape(OpChecker& checker) {
  const TensorType& operand = checker.operand(0);
  const TensorType& result = checker.result();
  checker.expect_result({operand.element, result.shape});
  if (operand.element_count() != result.element_count()) {
    checker.fail("the result {} has {}, expected {} as in {}", spell(result),
                 counted(result.element_count(), "element"), operand.element_count(), spell(operand));
  }
}

void check_reverse(OpChecker& checker) {
  checker.axes("dimensions", checker.operand(0).shape.size());
  checker.expect_result(checker.operand(0));
}

void check_slice(OpChecker& checker) {
  TensorType expected = checker.operand(0);
  const size_t rank = expected.shape.size();
  const std::vector<int64_t>& starts = checker.integers("start_indices", rank);
  const std::vector<int64_t>& limits = checker.integers("limit_indices", rank);
  std::vector<int64_t> strides = checker.integers("strides", rank, 1, std::numeric_limits<int64_t>::max());
  for (size_t i = 0; i < rank; ++i) {
    if (starts[i] < 0 || starts[i] > limits[i] || limits[i] > expected.shape[i]) {
      checker.fail("axis {} is sliced {}:{}, expected 0 <= start <= limit <= {}", i, starts[i], limits[i],
                   expected.shape[i]);
    }
    // A longer stride picks the same elements, and could overflow an offset.
    strides[i] = std::min(strides[i], std::max<int64_t>(expected.shape[i], 1));
    expected.shape[i] = ceil_div(limits[i] - starts[i], strides[i]);
  }
  checker.expect_result(expected);
  checker.set("strides", std::move(strides));
}

void check_pad(OpChecker& checker) {
  TensorType expected = checker.operand(0);
  const size_t rank = expected.shape.size();
  checker.expect_operand(1, {expected.element, {}});
  const std::vector<int64_t>& low = checker.integers("edge_padding_low", rank);
  const std::vector<int64_t>& high = checker.integers("edge_padding_high", rank);
  const std::vector<int64_t>& interior = checker.integers("interior_padding", rank, 0, kMaxSize);

  std::vector<double> spans(rank);
  for (size_t i = 0; i < rank; ++i) {
    spans[i] =
        std::max(padded_span(expected.shape[i], interior[i] + 1, low[i], high[i]), static_cast<double>(interior[i]));
  }
  checker.expect_addressable("the padded operand", spans);

  for (size_t i = 0; i < rank; ++i) {
    expected.shape[i] = low[i] + dilated(expected.shape[i], interior[i] + 1) + high[i];
    if (expected.shape[i] < 0) checker.fail("axis {} is padded to size {}, expected 0 or more", i, expected.shape[i]);
  }
  checker.expect_result(expected);
}

void check_concatenate(OpChecker& checker) {
  const size_t count = checker.op().operands.size();
  if (count == 0) checker.fail("got 0 operands, expected 1 or more");
  TensorType expected = checker.operand(0);
  const size_t axis = checker.axis("dimension", expected.shape.size());
  int64_t total = 0;
  for (size_t i = 0; i < count; ++i) {
    const std::vector<int64_t>& shape = checker.operand(i).shape;
    if (shape.size() == expected.shape.size()) expected.shape[axis] = shape[axis];
    checker.expect_operand(i, expected);
    total += shape[axis];
    if (total > kMaxSize) checker.fail("the sizes of axis {} add up to {}, expected at most {}", axis, total, kMaxSize);
  }
  expected.shape[axis] = total;
  checker.expect_result(expected);
}

}  // namespace steppe::stablehlo
