#include "schedule/analysis/access.h"

#include <algorithm>

namespace steppe::schedule {

void Access::finish() {
  axes = 0;
  by_stride.clear();
  by_stride.reserve(strides.size());
  for (int axis = 0; axis < std::ssize(strides); ++axis) {
    if (strides[axis] == 0) continue;
    axes |= axis_bit(axis);
    by_stride.push_back(axis);
  }
  std::ranges::sort(by_stride, {}, [&](int axis) { return std::pair(std::abs(strides[axis]), -axis); });
}

Expr as_priced(const ir::Compute& flat, const Expr& expr) {
  if (flat.varying_axes() == 0) return at_typical_sizes(expr);
  std::vector<Expr> axes;
  axes.reserve(flat.axes.size());
  for (const ir::Axis& axis : flat.axes) axes.push_back(index::axis(static_cast<int>(axes.size()), axis.typical()));
  return at_typical_sizes(substitute(expr, axes));
}

Access access_of(const ir::Graph& graph, const ir::Compute& flat, ir::TensorId tensor, ElementType type,
                 const Expr& place, const ir::Condition& guard) {
  const Expr offset = as_priced(flat, place);
  Access access{.tensor = tensor,
                .type = type,
                .bytes = size_of(type),
                .tensor_bytes = is_scratch(tensor) ? 0 : static_cast<double>(graph.type_of(tensor).byte_size()),
                .strides = PerAxis(flat.axes.size()),
                .offset = offset.offset(),
                .varies = place.sizes() != 0,
                // An axis that the typical sizes leave out of the offset still moves it.
                .divided = divided_axes(place) | (place.axes() & ~offset.axes()),
                .guarded = guard.axes()};
  for (int axis = 0; axis < flat.axis_count(); ++axis) {
    access.strides[axis] = offset.coefficient(axis);
    if (!contains(access.divided, axis)) continue;
    const int64_t last = flat.axes[axis].typical() - 1;
    const auto at = [&](int64_t value) { return evaluate(offset, [&](int id) { return id == axis ? value : 0; }); };
    access.strides[axis] = std::max<int64_t>(1, std::abs(at(last) - at(0)) / last);
  }
  access.finish();
  return access;
}

}  // namespace steppe::schedule
