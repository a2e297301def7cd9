#include "library/matrix/panels.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <thread>

#include "library/matrix/lapack.h"
#include "library/parallel.h"

namespace steppe::library {

Panels::Panels(int columns, int threads) : columns_(columns), threads_(threads), width_(std::max(columns, 1)) {
  // Narrower panels make slow products, and wider ones leave threads idle at the start and the end.
  constexpr int kNarrowest = 32;
  constexpr int kLeastShared = 192;
  constexpr int kWidest = 256;
  constexpr int kPanelsPerThread = 6;
  if (threads == 1 || columns < kLeastShared) return;
  width_ = std::clamp(columns / (kPanelsPerThread * threads) / 32 * 32, kNarrowest, kWidest);
}

void Panels::for_each(const std::function<void(Panel)>& step) const {
  if (!are_several()) return step({0, columns_});
  const std::thread::id caller = std::this_thread::get_id();
  share_ranges(columns_, width_, threads_, [&](const NextRange& next) {
    // The caller has its permit and waits for the others, so they must not wait for one.
    lapack::Permit permit;
    std::unique_lock lock(permit, std::defer_lock);
    if (std::this_thread::get_id() != caller && !lock.try_lock()) return;
    for (std::int64_t first = 0, end = 0; next(first, end);)
      step({static_cast<int>(first), static_cast<int>(end - first)});
  });
}

void Panels::factor(const std::function<void(Panel)>& start, const std::function<void(Panel, Panel)>& update,
                    const std::function<void(Panel)>& finish) const {
  std::atomic<int> finished_columns = 0;
  for_each([&](Panel panel) {
    start(panel);
    for (int first = 0; first < panel.first; first += width_) {
      // Panels are claimed in order, so that one is in the hands of a running thread.
      while (finished_columns.load(std::memory_order_acquire) <= first) std::this_thread::yield();
      update(panel, {first, width_});
    }
    finish(panel);
    finished_columns.store(panel.end(), std::memory_order_release);
  });
}

}  // namespace steppe::library
