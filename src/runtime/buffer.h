#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

namespace steppe::runtime {

// A cache line, and the widest vector.
constexpr std::size_t kBufferAlignment = 64;

// Uninitialized, aligned and never null. Throws Error, naming the size, when the memory is not to be had.
std::shared_ptr<void> allocate_buffer(std::int64_t bytes);

// Keeps released mappings for reuse, because faulting in fresh pages costs more than most kernels.
// It must outlive its buffers.
class BufferPool {
 public:
  explicit BufferPool(std::size_t max_idle_bytes);
  BufferPool(const BufferPool&) = delete;
  BufferPool& operator=(const BufferPool&) = delete;
  ~BufferPool();

  // Null when the system refuses.
  std::shared_ptr<void> allocate(std::size_t bytes);

  struct Statistics {
    std::size_t mappings_made = 0;
    std::size_t idle_bytes = 0;
  };
  Statistics statistics();

  // The one behind allocate_buffer.
  static BufferPool& of_process();

 private:
  struct Region {
    std::byte* start = nullptr;
    std::size_t size = 0;
  };

  Region take_idle(std::size_t size);
  void release(Region region);
  void shrink_to(std::size_t bytes, std::size_t regions);

  std::size_t max_idle_bytes_;
  std::mutex mutex_;
  std::vector<Region> idle_;  // oldest first
  std::size_t allocations_ = 0;
  Statistics statistics_;
};

}  // namespace steppe::runtime
