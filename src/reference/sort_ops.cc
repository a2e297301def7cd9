#include "reference/sort_ops.h"

#include <algorithm>
#include <numeric>

namespace steppe::reference {

std::optional<std::vector<int64_t>> stable_order(int64_t count, const GoesBefore& goes_before) {
  std::vector<int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::vector<int64_t> merged(count);
  for (int64_t run = 1; run < count; run *= 2) {
    for (int64_t start = 0; start < count; start += 2 * run) {
      const int64_t middle = std::min(start + run, count);
      const int64_t end = std::min(middle + run, count);
      int64_t left = start;
      int64_t right = middle;
      for (int64_t i = start; i < end; ++i) {
        const std::optional<bool> take_right =
            left < middle && right < end ? goes_before(order[right], order[left]) : left == middle;
        if (!take_right) return std::nullopt;
        merged[i] = order[*take_right ? right++ : left++];
      }
    }
    order.swap(merged);
  }
  return order;
}

}  // namespace steppe::reference
