#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <vector>

namespace steppe::runtime {

// Hands out numbered items, each once. A worker goes through its own contiguous share in order, and then takes over
// the later half of what another has left. So no item waits for a worker that is slow or absent.
class WorkQueue {
 public:
  explicit WorkQueue(int max_workers) : shares_(static_cast<size_t>(max_workers)) {}

  // Needs no worker to be taking items.
  void reset(std::uint32_t items, int workers);

  std::optional<std::uint32_t> take(int worker);

 private:
  struct alignas(8) Range {
    std::uint32_t begin = 0;
    std::uint32_t end = 0;
  };
  struct alignas(64) Share {
    std::atomic<Range> left{Range{0, 0}};
  };

  std::optional<std::uint32_t> steal(size_t thief);

  std::vector<Share> shares_;
  size_t workers_ = 0;
};

}  // namespace steppe::runtime
