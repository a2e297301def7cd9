#include "optimize/table.h"

#include <algorithm>
#include <numeric>

#include "ir/ranges.h"

namespace steppe::optimize {
namespace {

// Outermost first, as in the load that varies with most elements, so that the table is laid out like its source.
std::vector<int> storage_order(const ir::Compute& compute, ir::AxisSet axes) {
  std::vector<size_t> dimension(compute.axes.size());
  double most = 0;
  for (const ir::Scalar& scalar : compute.body.scalars()) {
    if (scalar.kind != ir::Scalar::Kind::kLoad || compute.volume(scalar.axes & axes) <= most) continue;
    most = compute.volume(scalar.axes & axes);
    for (int axis = 0; axis < compute.axis_count(); ++axis) {
      dimension[axis] = 0;
      for (size_t i = 0; i < scalar.indices.size(); ++i) {
        if (index::contains(scalar.indices[i].axes(), axis)) dimension[axis] = i + 1;
      }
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
  for (int axis : storage_order(original, kept | summed)) {
    const int64_t extent = original.axes[axis].extent;
    if (index::contains(kept | summed, axis)) axes_[axis] = compute_.add_axis(extent, index::contains(summed, axis));
    if (index::contains(kept, axis)) {
      indices_.push_back(index::axis(axis, extent));
      shape_.push_back(extent);
    }
  }
}

ir::TensorId Table::finish(ir::Graph& graph, ir::ScalarId value) {
  const ir::TensorId tensor = graph.define({compute_.body[value].type, shape_}, compute_, copier()(indices_), value);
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
