// Decides which of a graph's computes share a launch.
#pragma once

#include "schedule/analysis/summary.h"
#include "schedule/grouping/slices.h"

namespace steppe::schedule {

struct Group {
  std::variant<ir::Node, SlicedChain> work;  // its computes are flat
  std::vector<Summary> summaries;            // one for each of those
  bool is_in_loop = false;
};

// For tests.
struct ForcedGrouping {
  std::optional<int64_t> tile_side;     // runs every product chain in sweeps, over tiles this wide
  bool keeps_transforms_apart = false;  // since a slice sums its terms as they stand
};

// Takes the graph's nodes, and keeps their order.
std::vector<Group> form_groups(ir::Graph& graph, const Machine& machine, const ForcedGrouping& forced,
                               const ChainJudge& accepts = {});

}  // namespace steppe::schedule
