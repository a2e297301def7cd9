#include "import/strided_view.h"

#include <algorithm>

#include "ops/movement.h"
#include "ops/reshape.h"

namespace steppe::import {

ir::TensorId import_strided_view(const RoutineOp& source) {
  source.expect_count("operands", source.operands.size(), 1);
  source.expect_count("results", source.op.results.size(), 1);
  const TensorType& from = source.operand_type(0);
  const TensorType& to = source.result_type(0);
  source.expect_result(0, {from.element, to.shape});
  std::vector<int64_t> strides = source.op.integers("strides");
  const int64_t offset = source.op.integer("offset");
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
  const ops::Builder& builder = source.builder;
  std::vector<ir::Expr> steps = source.op.sizes("strides");
  const ir::Expr start = source.op.varying_attributes.contains("offset") ? source.op.sizes("offset")[0] : offset;
  if (is_complex(from.element)) {
    for (ir::Expr& step : steps) step = step * 2;
    steps.emplace_back(1);
    return ops::strided_view(builder, storage_type(to), source.operands[0], steps, start * 2);
  }
  ir::TensorId memory = source.operands[0];
  if (const ir::Type type = builder.graph.type_of(memory); type.varies() && type.shape.size() > 1)
    memory = ops::reshape(builder, ir::Type::of(type.element, std::vector{type.count()}), memory);
  return ops::strided_view(builder, source.results[0].with(builder.graph.type_of(memory).element), memory, steps,
                           start);
}

}  // namespace steppe::import
