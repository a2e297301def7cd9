// Every type is static by now, so the ops that take their shapes as operands become those that take attributes.
#include <limits>

#include "stablehlo/constraints.h"
#include "stablehlo/op_checker.h"

namespace steppe::stablehlo {
namespace {

// The result's type already says what the last operand holds.
void drop_result_shape(OpChecker& checker) {
  const TensorType& result = checker.result();
  if (const auto shape = checker.constant_operand(checker.op().operands.size() - 1, result.shape.size())) {
    checker.expect_result({result.element, *shape});
  }
  checker.op().operands.pop_back();
}

// The last operands become these attributes, each of `count` integers.
void make_attributes(OpChecker& checker, std::initializer_list<std::string_view> names, size_t count) {
  const size_t first = checker.op().operands.size() - names.size();
  size_t index = first;
  for (const std::string_view name : names) {
    auto values = checker.constant_operand(index++, count);
    if (!values) checker.fail("unsupported dynamic shape, expected a constant for {}", name);
    checker.set(name, std::move(*values));
  }
  checker.op().operands.resize(first);
}

void check_as(OpChecker& checker, std::string_view name) {
  const OpSpec* spec = find_op(name);
  spec->check(checker);
  checker.op().name = spec->name;
}

}  // namespace

void check_dynamic_broadcast_in_dim(OpChecker& checker) {
  drop_result_shape(checker);
  check_as(checker, "broadcast_in_dim");
}

void check_dynamic_iota(OpChecker& checker) {
  drop_result_shape(checker);
  check_as(checker, "iota");
}

void check_dynamic_reshape(OpChecker& checker) {
  drop_result_shape(checker);
  check_as(checker, "reshape");
}

void check_dynamic_conv(OpChecker& checker) {
  const size_t rank = checker.operand(0).shape.size();
  make_attributes(checker, {"padding"}, rank < 2 ? 0 : 2 * (rank - 2));
  check_as(checker, "convolution");
}

void check_dynamic_gather(OpChecker& checker) {
  make_attributes(checker, {"slice_sizes"}, checker.operand(0).shape.size());
  check_as(checker, "gather");
}

void check_dynamic_pad(OpChecker& checker) {
  make_attributes(checker, {"edge_padding_low", "edge_padding_high", "interior_padding"},
                  checker.operand(0).shape.size());
  check_as(checker, "pad");
}

void check_real_dynamic_slice(OpChecker& checker) {
  make_attributes(checker, {"start_indices", "limit_indices", "strides"}, checker.operand(0).shape.size());
  check_as(checker, "slice");
}

void check_get_dimension_size(OpChecker& checker) {
  const std::vector<int64_t>& shape = checker.operand(0).shape;
  const int64_t size = shape[checker.axis("dimension", shape.size())];
  if (size > std::numeric_limits<std::int32_t>::max()) checker.fail("the size is {}, expected one that fits i32", size);
  checker.expect_result({ElementType::kInt32, {}});
  checker.become_constant(size);
}

}  // namespace steppe::stablehlo
