// Sizes that will differ when the program is compiled again. Code that takes them as parameters serves then too.
#pragma once

#include "ir/graph.h"

namespace steppe::schedule::cpu {

// Those of one compute. A number that only happens to equal one costs a little speed.
struct VaryingSizes {
  std::vector<int64_t> extents;
  std::vector<int64_t> pitches;  // of the rows of its tensors

  bool has_stride(int64_t stride) const;
};

VaryingSizes varying_sizes_of(const ir::Graph& graph, const ir::Compute& flat, std::span<const int64_t> in_program);

}  // namespace steppe::schedule::cpu
