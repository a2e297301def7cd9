// Cuts the rows of a chain into slices where their number varies from call to call.
#pragma once

#include "ir/graph.h"
#include "schedule/analysis/blocks.h"

namespace steppe::schedule {

// A compute of the chain, and the axes that number its rows, outermost first.
struct RowWalk {
  const ir::Compute* compute = nullptr;
  std::span<const int> axes;
};

// The rows as a product of sizes in which each compute's axes are runs. A slice has one row of all those factors but
// the last, and some of that.
class VaryingSlices {
 public:
  // For about `slices` of them at the typical sizes. Nothing if the computes number their rows in ways that differ.
  static std::optional<VaryingSlices> of(std::span<const RowWalk> walks, double slices);

  std::vector<int64_t> typical_grid() const;
  std::vector<VaryingCut> cuts() const;
  // Of all slices together; the number of a slice's first; the most that one has.
  const ir::Expr& rows() const { return levels_.back(); }
  ir::Expr first_row() const { return number_along(0, levels_.size()); }
  int64_t most_rows() const { return chunk_; }

  // Where the slice starts along each axis of a compute, how far it goes, and which axes of the grid move it.
  struct Box {
    std::vector<ir::Expr> origins;
    std::vector<ir::Axis> axes;
    std::vector<uint64_t> grid_axes;
  };
  Box box_of(const RowWalk& walk) const;

 private:
  ir::Expr number_along(size_t begin, size_t end) const;

  std::vector<ir::Expr> factors_;
  std::vector<ir::Expr> levels_;  // their running products
  int64_t chunk_ = 1;
  index::SizeSet sizes_ = 0;
};

}  // namespace steppe::schedule
