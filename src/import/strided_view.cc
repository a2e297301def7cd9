#include "import/strided_view.h"

#include <algorithm>

#include "ops/movement.h"

namespace steppe::import {

ir::TensorId import_strided_view(const RoutineOp& source) {
  source.expect_count("operands", source.operands.size(), 1);
  source.expect_count("results", source.op.results.size(), 1);
  const TensorType& from = source.operand_type(0);
  const TensorType& to = source.result_type(0);
  source.expect_result(0, {from.element, to.shape});
  std::vector<int64_t> strides = source.op.integers("strides");
  int64_t offset = source.op.integer("offset");
  source.expect_count("strides", strides.size(), to.shape.size());
  if (to.element_count() == 0) return source.blank_result(0);

  __int128_t last = offset;
  for (size_t i = 0; i < strides.size(); ++i) {
    if (to.shape[i] == 1) strides[i] = 0;
    last += static_cast<__int128_t>(strides[i]) * (to.shape[i] - 1);
  }
  if (offset < 0 || last >= from.element_count() || std::ranges::any_of(strides, [](int64_t s) { return s < 0; })) {
    source.fail("the view does not lie inside {}", to_string(from));
  }
  if (is_complex(from.element)) {
    for (int64_t& stride : strides) stride *= 2;
    strides.push_back(1);
    offset *= 2;
  }
  return ops::strided_view(source.builder, storage_type(to), source.operands[0], strides, offset);
}

}  // namespace steppe::import
