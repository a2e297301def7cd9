#pragma once

#include "ir/graph.h"

namespace steppe::schedule {

// What a report says of a compute that its flat form no longer shows.
struct Summary {
  std::vector<ir::Source> sources;
  std::vector<TensorType> results;
  double operations = 0;
};

Summary summary_of(const ir::Graph& graph, const ir::Compute& compute);

// Each scalar counts once for each point of the axes that it varies with. A multiply-add is two.
double count_operations(const ir::Compute& compute);

}  // namespace steppe::schedule
