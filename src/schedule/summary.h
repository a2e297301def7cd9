#pragma once

#include "ir/graph.h"
#include "schedule/report.h"

namespace steppe::schedule {

// What a report says of a compute that its flat form no longer shows.
struct Summary {
  std::vector<ir::Source> sources;
  std::vector<TensorType> results;
  double operations = 0;
};

Summary summary_of(const ir::Graph& graph, const ir::Compute& compute);
void add_summary(KernelReport& report, const Summary& summary);

}  // namespace steppe::schedule
