#include "schedule/grouping/varying_slices.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace steppe::schedule {

using ir::Expr;

std::optional<VaryingSlices> VaryingSlices::of(std::span<const RowWalk> walks, double slices) {
  VaryingSlices made;
  std::vector<Expr> levels;
  std::vector<Expr> ends;  // of the axis of each compute that the slices cut
  for (const auto& [compute, axes] : walks) {
    made.sizes_ |= compute->points().sizes();
    Expr rows = 1;
    for (size_t i = 0; i < axes.size() && static_cast<double>(typical(rows)) < slices; ++i) {
      rows = rows * compute->axes[axes[i]].end();
      if (std::ranges::count(levels, rows) == 0) levels.push_back(rows);
    }
    ends.push_back(rows);
  }
  std::ranges::sort(levels, {}, index::typical);
  for (const Expr& level : levels) {
    const std::optional<Expr> factor = exact_quotient(level, made.levels_.empty() ? 1 : made.rows());
    if (!factor || least(*factor) < 1) return std::nullopt;
    made.factors_.push_back(*factor);
    made.levels_.push_back(level);
    if (static_cast<double>(typical(level)) >= slices) break;
  }
  if (made.levels_.empty() || made.sizes_ == 0) return std::nullopt;
  if (!std::ranges::all_of(ends, [&](const Expr& end) { return exact_quotient(end, made.rows()).has_value(); }))
    return std::nullopt;
  made.chunk_ = std::max<int64_t>(1, static_cast<int64_t>(static_cast<double>(typical(made.rows())) / slices));
  return made;
}

std::vector<int64_t> VaryingSlices::typical_grid() const {
  std::vector<int64_t> counts(factors_.size());
  std::ranges::transform(factors_, counts.begin(), index::typical);
  counts.back() = ceil_div(counts.back(), chunk_);
  return counts;
}

std::vector<VaryingCut> VaryingSlices::cuts() const {
  std::vector<VaryingCut> all;
  all.reserve(factors_.size());
  for (const Expr& factor : factors_) all.push_back({static_cast<int>(all.size()), factor});
  all.back().largest_block = chunk_;
  return all;
}

Expr VaryingSlices::number_along(size_t begin, size_t end) const {
  Expr number;
  for (size_t i = begin; i < end; ++i) {
    const index::Range origins{0, factors_[i].range().high - 1};
    number = number * factors_[i] + block_symbol(origin_slot(static_cast<int>(i)), origins);
  }
  return number;
}

VaryingSlices::Box VaryingSlices::box_of(const RowWalk& walk) const {
  const size_t count = walk.compute->axes.size();
  Box box{std::vector<Expr>(count), walk.compute->axes, std::vector<uint64_t>(count)};
  Expr walked = 1;
  for (size_t i = 0, end = 0; end < levels_.size(); ++i) {
    const int axis = walk.axes[i];
    walked = walked * box.axes[axis].end();
    const size_t begin = end;
    end = std::min<size_t>(std::ranges::find(levels_, walked) - levels_.begin() + 1, levels_.size());
    for (size_t slot = begin; slot < end; ++slot) box.grid_axes[axis] |= uint64_t{1} << slot;
    const Expr inner = *exact_quotient(walked, levels_[end - 1]);
    box.origins[axis] = number_along(begin, end) * inner;
    const int last = static_cast<int>(levels_.size()) - 1;
    const Expr size =
        end < levels_.size() ? 1 : varying_block_symbol(size_slot(last), {1, chunk_}, chunk_, sizes_) * inner;
    box.axes[axis].extent = size.range().high;
    box.axes[axis].size = size.is_constant() ? std::nullopt : std::optional(size);
  }
  return box;
}

}  // namespace steppe::schedule
