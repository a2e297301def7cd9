#pragma once

#include <array>
#include <cstdint>
#include <utility>

#include "base/launch.h"

namespace steppe::runtime {

constexpr int kMaxGridAxes = 64;

// One thread's place in a launch's grid, kept as the block description that functions read. It moves like an
// odometer: only seek_task divides.
class GridCursor {
 public:
  // `steps` is the number of blocks on the axes that are not parallel. Call seek_task first.
  GridCursor(const Launch& launch, int64_t steps)
      : grid_(launch.grid.data()),
        rank_(static_cast<int>(launch.grid.size())),
        parallel_axes_(launch.parallel_axes),
        parts_(launch.parts),
        steps_(steps) {
    for (int axis = 0; axis < rank_; ++axis) index_[axis] = -1;
  }

  void seek_task(int64_t task) {
    for (int axis = parallel_axes_; axis-- > 0; task /= grid_[axis].count) move(axis, task % grid_[axis].count);
    enter_part(task);
    rewind();
  }

  void next_task() {
    if (!advance(0, parallel_axes_)) enter_part(block_[kPartSlot] + 1);
    rewind();
  }

  void next_step() {
    advance(parallel_axes_, rank_);
    block_[kFirstStepSlot] = 0;
  }

  // By its number among those of all parts.
  void seek_step(int64_t step) {
    for (int axis = rank_; axis-- > parallel_axes_; step /= grid_[axis].count) move(axis, step % grid_[axis].count);
  }

  const int64_t* block() const { return block_.data(); }
  int64_t steps_in_task() const { return steps_in_task_; }

  // A bit for each axis that has moved since the last call.
  uint64_t take_moved_axes() { return std::exchange(moved_axes_, 0); }

 private:
  void move(int axis, int64_t index) {
    if (index_[axis] == index) return;
    const GridAxis& along = grid_[axis];
    index_[axis] = index;
    block_[origin_slot(axis)] = index * along.block;
    block_[size_slot(axis)] = index + 1 == along.count ? along.last_size() : along.block;
    moved_axes_ |= uint64_t{1} << static_cast<unsigned>(axis);
  }

  // Returns false when these axes wrap around to their first block.
  bool advance(int begin, int end) {
    for (int axis = end; axis-- > begin;) {
      const int64_t next = index_[axis] + 1;
      move(axis, next < grid_[axis].count ? next : 0);
      if (next < grid_[axis].count) return true;
    }
    return false;
  }

  void enter_part(int64_t part) {
    // part * steps / parts, without overflow.
    const auto first_step = [this](int64_t p) { return (steps_ / parts_ * p) + (steps_ % parts_ * p / parts_); };
    int64_t step = first_step(part);
    steps_in_task_ = first_step(part + 1) - step;
    block_[kPartSlot] = part;
    for (int axis = rank_; axis-- > parallel_axes_; step /= grid_[axis].count) first_[axis] = step % grid_[axis].count;
  }

  void rewind() {
    for (int axis = parallel_axes_; axis < rank_; ++axis) move(axis, first_[axis]);
    block_[kFirstStepSlot] = 1;
  }

  const GridAxis* grid_;
  int rank_;
  int parallel_axes_;
  int64_t parts_;
  int64_t steps_;
  int64_t steps_in_task_ = 0;
  uint64_t moved_axes_ = 0;
  // Only the entries of the grid's axes are ever set.
  std::array<int64_t, kMaxGridAxes> index_;
  std::array<int64_t, kMaxGridAxes> first_;  // of the part's first step
  std::array<int64_t, origin_slot(kMaxGridAxes)> block_;
};

}  // namespace steppe::runtime
