#include "library/parallel.h"

#include <algorithm>
#include <atomic>

#include "base/arithmetic.h"
#include "runtime/float_mode.h"
#include "runtime/thread_pool.h"

namespace steppe::library {

int threads_for(double nanoseconds, int threads) {
  // About what waking a sleeping thread costs.
  constexpr double kLeastShare = 25'000;
  return static_cast<int>(std::clamp<double>(nanoseconds / kLeastShare, 1, threads));
}

void share_ranges(std::int64_t count, std::int64_t grain, int threads,
                  const std::function<void(const NextRange&)>& worker) {
  if (count == 0) return;
  std::atomic<std::int64_t> claimed = 0;
  const NextRange next = [&](std::int64_t& begin, std::int64_t& end) {
    begin = claimed.fetch_add(grain, std::memory_order_relaxed);
    end = std::min(begin + grain, count);
    return begin < count;
  };
  runtime::run_on_threads(static_cast<int>(std::min<std::int64_t>(threads, ceil_div(count, grain))),
                          [&](int /*worker*/) {
                            const runtime::DefaultFloatMode float_mode;
                            worker(next);
                          });
}

void for_ranges(std::int64_t count, std::int64_t grain, int threads,
                const std::function<void(std::int64_t begin, std::int64_t end)>& work) {
  share_ranges(count, grain, threads, [&](const NextRange& next) {
    for (std::int64_t begin = 0, end = 0; next(begin, end);) work(begin, end);
  });
}

}  // namespace steppe::library
