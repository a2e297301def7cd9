#include "schedule/gpu/space.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace steppe::schedule::gpu {

void Space::add(Digit digit) {
  if (digit.count == 1) return;
  digits_.push_back(digit);
  size_ *= digit.count;
}

void Space::place(const Expr& number, std::vector<Expr>& axes) const {
  int64_t below = 1;
  for (const auto& [axis, count, step] : digits_) {
    axes[axis] += remainder(quotient(number, below), count) * step;
    below *= count;
  }
}

void Space::cover(int64_t numbers, PerAxis& box, bool in_elements) const {
  for (const auto& [axis, count, step] : digits_) {
    box[axis] = std::min(numbers, count) * (in_elements ? step : 1);
    numbers = ceil_div(numbers, count);
  }
}

Space space_of(const ir::Compute& flat, std::span<const int> order, AxisSet axes, const PerAxis& tile) {
  Space space;
  for (int axis : order) {
    const int64_t step = tile.empty() ? 1 : tile[axis];
    if (contains(axes, axis)) space.add({axis, ceil_div(flat.axes[axis].extent, step), step});
  }
  return space;
}

}  // namespace steppe::schedule::gpu
