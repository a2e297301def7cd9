#include "runtime/work_queue.h"

namespace steppe::runtime {

void WorkQueue::reset(uint32_t items, int workers) {
  workers_ = static_cast<size_t>(workers);
  // Rounding up favours worker 0, which starts first.
  const auto start = [&](uint64_t worker) {
    return static_cast<uint32_t>(((worker * items) + workers_ - 1) / workers_);
  };
  for (size_t i = 0; i < workers_; ++i) shares_.at(i).left.store({start(i), start(i + 1)}, std::memory_order_relaxed);
}

std::optional<uint32_t> WorkQueue::take(int worker) {
  std::atomic<Range>& own = shares_[static_cast<size_t>(worker)].left;
  for (Range left = own.load(); left.begin < left.end;) {
    if (own.compare_exchange_weak(left, {left.begin + 1, left.end})) return left.begin;
  }
  return steal(static_cast<size_t>(worker));
}

std::optional<uint32_t> WorkQueue::steal(size_t thief) {
  for (size_t other = thief + 1; other < thief + workers_; ++other) {
    std::atomic<Range>& victim = shares_[other < workers_ ? other : other - workers_].left;
    for (Range left = victim.load(); left.begin < left.end;) {
      const uint32_t middle = left.begin + ((left.end - left.begin) / 2);
      if (victim.compare_exchange_weak(left, {left.begin, middle})) {
        shares_[thief].left.store({middle + 1, left.end});
        return middle;
      }
    }
  }
  return std::nullopt;
}

}  // namespace steppe::runtime
