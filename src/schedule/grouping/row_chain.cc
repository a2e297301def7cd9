#include "schedule/grouping/row_chain.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <utility>

namespace steppe::schedule {

using ir::TensorId;

void count_accesses(const ir::Compute& compute, AccessCounts& counts) {
  for (ir::ScalarId load : compute.loads()) ++counts[compute.body[load].source];
  for (const ir::Store& store : compute.stores) ++counts[store.tensor];
}

size_t RowChain::Member::depth_of(const Touch& touch) const {
  return std::ranges::mismatch(row_axes, touch.row_axes).in1 - row_axes.begin();
}

void RowChain::add(const ir::Compute& flat, const RowWork& work) {
  const std::vector<Touch>& touches = work.touches;
  const auto link = std::ranges::find_if(
      touches, [&](const Touch& touch) { return !touch.is_store && written_.contains(touch.tensor); });
  Member& added = members_.emplace_back(Member{&flat, &work});
  if (flat.sequential_axes() == 0) added.row_axes = (link == touches.end() ? touches[0] : *link).row_axes;
  for (const Touch& touch : touches) {
    ++touch_counts_[touch.tensor];
    if (touch.is_store) written_.insert(touch.tensor);
  }
  for (Member& member : members_) {
    for (const Touch& touch : member.work->touches) {
      if (written_.contains(touch.tensor) && touch_counts_.at(touch.tensor) > 1)
        member.row_axes = member.row_axes.first(member.depth_of(touch));
    }
  }
}

int64_t RowChain::rows() const {
  int64_t common = 0;
  for (const Member& member : members_) {
    int64_t rows = 1;
    for (int axis : member.row_axes) rows *= member.compute->axes[axis].typical();
    common = std::gcd(common, rows);
  }
  return common;
}

bool RowChain::is_linked() const {
  return std::ranges::all_of(members_, [&](const Member& member) {
    return std::ranges::any_of(member.work->touches, [&](const Touch& touch) {
      return member.depth_of(touch) > 0 &&
             touch_counts_.at(touch.tensor) > std::ranges::count(member.work->touches, touch.tensor, &Touch::tensor);
    });
  });
}

bool RowChain::is_private(TensorId tensor) const {
  return written_.contains(tensor) && touch_counts_.at(tensor) > 1 && touch_counts_.at(tensor) == accesses_->at(tensor);
}

std::vector<TensorId> RowChain::private_tensors() const {
  std::vector<TensorId> tensors;
  std::ranges::copy_if(written_, std::back_inserter(tensors), [&](TensorId tensor) { return is_private(tensor); });
  return tensors;
}

bool RowChain::can_repeat_rows() const {
  std::set<TensorId> seen;
  for (const Member& member : members_) {
    for (const Touch& touch : std::views::reverse(member.work->touches)) {
      if (!seen.insert(touch.tensor).second && touch.is_store) return false;
    }
  }
  return true;
}

bool RowChain::has_varying_sizes() const {
  return std::ranges::any_of(members_, [](const Member& member) { return member.compute->varying_axes() != 0; });
}

std::vector<int64_t> RowChain::grid_of(int64_t parts) const {
  if (parts == 1) return {1};
  std::set<int64_t> levels;
  for (const Member& member : members_) {
    const auto cut = member.cut_into(parts);
    if (!cut) return {};
    int64_t level = 1;
    for (int64_t count : *cut) levels.insert(level *= count);
  }
  std::vector<int64_t> grid;
  int64_t outer = 1;
  for (int64_t level : levels) {
    if (level % outer != 0) return {};
    grid.push_back(level / std::exchange(outer, level));
  }
  return grid;
}

std::optional<VaryingSlices> RowChain::varying_slices(Slicing slicing) const {
  std::vector<RowWalk> walks;
  walks.reserve(members_.size());
  for (const Member& member : members_) walks.push_back({member.compute, member.row_axes});
  return VaryingSlices::of(walks, static_cast<double>(slicing.parts) / static_cast<double>(slicing.size));
}

}  // namespace steppe::schedule
