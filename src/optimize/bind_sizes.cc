#include "ir/axis_sizes.h"
#include "optimize/passes.h"

namespace steppe::optimize {

ir::Graph bind_sizes(ir::Graph graph) {
  for (ir::Node& node : graph.nodes) {
    auto* compute = std::get_if<ir::Compute>(&node);
    if (compute != nullptr && has_varying_sizes(graph, *compute)) *compute = with_axis_sizes(graph, *compute);
  }
  for (ir::Tensor& tensor : graph.tensors) {
    if (tensor.type.varies()) tensor.type.shape = tensor.type.typical().shape;
  }
  return graph;
}

}  // namespace steppe::optimize
