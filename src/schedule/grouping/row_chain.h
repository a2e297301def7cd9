// Flat computes that hand each row on to the same row, and the ways in which those rows can be cut into slices.
#pragma once

#include <map>
#include <set>
#include <span>

#include "schedule/analysis/rows.h"
#include "schedule/grouping/varying_slices.h"

namespace steppe::schedule {

// Each tensor's loads and stores in the whole program, and one more for a result.
using AccessCounts = std::map<ir::TensorId, int>;

void count_accesses(const ir::Compute& compute, AccessCounts& counts);

// The rows are cut into `parts`, and a slice takes `size` of those along the grid's last axis, every `step` parts. So
// where no good count divides the rows, slices overlap a little, and both store the same values there.
struct Slicing {
  int64_t parts = 1;
  int64_t size = 1;
  int64_t step = 1;

  int64_t count() const { return parts / step; }
};

class RowChain {
 public:
  struct Member {
    const ir::Compute* compute = nullptr;
    const RowWork* work = nullptr;
    std::span<const int> row_axes;  // those along which all that it hands on or takes over follows it

    // How many of the row axes a touch follows.
    size_t depth_of(const Touch& touch) const;
    std::optional<std::vector<int64_t>> cut_into(int64_t parts) const { return cut_rows(*compute, row_axes, parts); }
  };

  explicit RowChain(const AccessCounts& accesses) : accesses_(&accesses) {}

  // Both arguments must outlive the chain.
  void add(const ir::Compute& flat, const RowWork& work);
  std::span<const Member> members() const { return members_; }

  size_t tensor_count() const { return touch_counts_.size(); }
  // The most parts that every member's rows can be cut into.
  int64_t rows() const;
  // Whether each member touches a tensor that another does.
  bool is_linked() const;
  // Whether nothing outside the chain touches it, so that it need exist only for one slice.
  bool is_private(ir::TensorId tensor) const;
  std::vector<ir::TensorId> private_tensors() const;
  // Whether a row may be done twice, since no tensor changes.
  bool can_repeat_rows() const;
  bool has_varying_sizes() const;

  // How many parts there are along each axis of the grid. Empty if the members' boxes make no one grid.
  std::vector<int64_t> grid_of(int64_t parts) const;
  std::optional<VaryingSlices> varying_slices(Slicing slicing) const;

 private:
  const AccessCounts* accesses_;
  std::vector<Member> members_;
  std::set<ir::TensorId> written_;
  AccessCounts touch_counts_;
};

}  // namespace steppe::schedule
