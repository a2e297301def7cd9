#include "optimize/table.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "ir/axis_sizes.h"
#include "ir/ranges.h"

namespace steppe::optimize {
namespace {

// Outermost first, as in the load that varies with most elements, so that the table is laid out like its source. If it
// joins the axes of several sources, it is laid out like the result.
std::vector<int> storage_order(const ir::Compute& compute, ir::AxisSet kept, ir::AxisSet summed) {
  const std::vector<ir::Expr>* model = nullptr;
  ir::AxisSet covered = 0;
  for (const ir::Scalar& scalar : compute.body.scalars()) {
    const ir::AxisSet axes = scalar.axes & (kept | summed);
    if (scalar.kind != ir::Scalar::Kind::kLoad || compute.volume(axes) <= compute.volume(covered)) continue;
    model = &scalar.indices;
    covered = axes;
  }
  if (model != nullptr && (kept & ~covered) != 0 && (kept & compute.reduction_axes()) == 0)
    model = &compute.stores[0].indices;
  std::vector<size_t> dimension(compute.axes.size());
  for (int axis = 0; axis < compute.axis_count() && model != nullptr; ++axis) {
    for (size_t i = 0; i < model->size(); ++i) {
      if (index::contains((*model)[i].axes(), axis)) dimension[axis] = i + 1;
    }
  }
  std::vector<int> order(compute.axes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int axis) { return std::pair(dimension[axis], axis); });
  return order;
}

}  // namespace

Table::Table(const ir::Compute& original, ir::AxisSet kept, ir::AxisSet summed)
    : original_(original), compute_{.sources = original.sources}, axes_(original.axes.size()) {
  for (int axis : storage_order(original, kept, summed)) {
    const int64_t extent = original.axes[axis].extent;
    if (index::contains(kept | summed, axis)) axes_[axis] = compute_.add_axis(extent, index::contains(summed, axis));
    if (index::contains(kept, axis)) indices_.push_back(index::axis(axis, extent));
  }
}

ir::TensorId Table::finish(ir::Graph& graph, ir::ScalarId value) {
  const std::vector<ir::Expr> ends = axis_sizes(graph, original_);
  std::vector<ir::Expr> sizes;
  sizes.reserve(indices_.size());
  for (const ir::Expr& index : indices_) sizes.push_back(ends[std::countr_zero(index.axes())]);
  const ir::TensorId tensor =
      graph.define(ir::Type::of(compute_.body[value].type, sizes), compute_, copier()(indices_), value);
  graph.tensors[tensor].values = ir::Ranges(graph, compute_)[value];
  return tensor;
}

double largest_table(const ir::Graph& graph, const ir::Compute& compute) {
  constexpr int64_t kAlwaysSmall = 1 << 16;
  int64_t largest = 0;
  const auto touch = [&](ir::TensorId tensor) { largest = std::max(largest, graph.type_of(tensor).element_count()); };
  for (const ir::Store& store : compute.stores) touch(store.tensor);
  for (const ir::Scalar& scalar : compute.body.scalars()) {
    if (scalar.kind == ir::Scalar::Kind::kLoad) touch(scalar.source);
  }
  return static_cast<double>(std::max(kAlwaysSmall, largest / 2));
}

}  // namespace steppe::optimize
