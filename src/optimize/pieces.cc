#include "optimize/pieces.h"

#include <algorithm>

namespace steppe::optimize {

using ir::Compute;

std::optional<std::vector<int64_t>> corner_of(const ir::Graph& graph, const Compute& copy) {
  const ir::Store& store = copy.stores[0];
  const ir::Scalar& load = copy.body[store.value];
  if (copy.stores.size() > 1 || !store.guard.always() || !load.is_plain_load() || !load.guard.always())
    return std::nullopt;
  const std::vector<int64_t>& shape = graph.type_of(load.source).shape;
  Compute whole;
  if (shape.size() != store.indices.size() || load.indices != whole.add_axes(shape) ||
      whole.axis_count() != copy.axis_count())
    return std::nullopt;
  std::vector<int64_t> corner;
  for (size_t i = 0; i < shape.size(); ++i) {
    const ir::Expr distance = store.indices[i] - load.indices[i];
    if (!distance.is_constant()) return std::nullopt;
    corner.push_back(distance.offset());
  }
  return corner;
}

bool reads_stores_of(const Compute& reader, const Compute& writer) {
  return std::ranges::any_of(reader.loads(), [&](ir::ScalarId load) {
    return std::ranges::count(writer.stores, reader.body[load].source, &ir::Store::tensor) != 0;
  });
}

}  // namespace steppe::optimize
