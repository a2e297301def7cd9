#include "runtime/buffer.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <tuple>

#include "base/error.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace steppe::runtime {
namespace {

constexpr size_t kPage = 4096;
constexpr size_t kHugePage = size_t{2} << 20U;
// From 128 KiB malloc may return memory to the system on each free.
constexpr size_t kSmallestPooled = size_t{64} << 10U;
constexpr size_t kMaxIdleBytes = size_t{1} << 30U;
constexpr size_t kMaxIdleRegions = 512;

constexpr size_t align_up(size_t value, size_t step) { return (value + step - 1) / step * step; }

// Eight sizes to each doubling, so that similar requests share regions.
size_t region_size(size_t bytes) {
  if (bytes > kHugePage / 2 && bytes < kHugePage) return kHugePage;
  return align_up(bytes, std::max(std::bit_floor(bytes) / 8, kPage));
}

// A load stalls behind a recent store to the same offset in another page. So successive buffers start far apart in
// their pages, and away from the first KiB, where other libraries' large arrays start.
size_t stagger(size_t allocation) { return 1024 + (256 * (allocation * 5 % 12)); }

void mark_usable([[maybe_unused]] void* start, [[maybe_unused]] size_t size, [[maybe_unused]] bool usable) {
#ifdef __SANITIZE_ADDRESS__
  (usable ? __asan_unpoison_memory_region : __asan_poison_memory_region)(start, size);
#endif
}

// A masked load takes hundreds of cycles if lanes that are off lie in an absent page, as the padding before a
// convolution's first row would. So present pages surround each region.
size_t margin_of(size_t size) { return std::min(align_up(size / 4, kPage), size_t{128} << 10U); }

// Reading maps the system's one page of zeros, which takes no memory.
void make_present(const volatile std::byte* start, size_t size) {
  for (size_t offset = 0; offset < size; offset += kPage) std::ignore = std::byte{start[offset]};
}

std::byte* map(size_t size) {
  const size_t margin = margin_of(size);
  const size_t slack = size >= kHugePage ? kHugePage : 0;
  void* mapping =
      mmap(nullptr, size + (2 * margin) + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  std::byte* start = static_cast<std::byte*>(mapping) + margin;
  if (slack > 0) {
    const auto address = reinterpret_cast<uintptr_t>(start);
    const size_t head = align_up(address, kHugePage) - address;
    if (head > 0) munmap(mapping, head);
    start += head;
    munmap(start + size + margin, slack - head);
    madvise(start - margin, size + (2 * margin), MADV_HUGEPAGE);  // only a hint
  }
  make_present(start - margin, margin);
  make_present(start + size, margin);
  return start;
}

void unmap(std::byte* start, size_t size) {
  mark_usable(start, size, true);
  munmap(start - margin_of(size), size + (2 * margin_of(size)));
}

// One call to malloc holds both the reference count and the data.
std::shared_ptr<void> allocate_small(size_t bytes) {
  size_t space = bytes + kBufferAlignment;
  auto owner = std::make_shared_for_overwrite<std::byte[]>(space);
  void* start = owner.get();
  std::align(kBufferAlignment, bytes, start, space);
  return {std::move(owner), start};
}

}  // namespace

BufferPool::BufferPool(size_t max_idle_bytes) : max_idle_bytes_(max_idle_bytes) {
  idle_.reserve(kMaxIdleRegions);  // so that release() cannot throw
}

BufferPool::~BufferPool() { shrink_to(0, 0); }

BufferPool& BufferPool::of_process() {
  // Never destroyed: arrays may be released while the process exits.
  static BufferPool* const pool = [] {
    const auto memory = static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * static_cast<size_t>(sysconf(_SC_PAGESIZE));
    const auto unlock = [] { of_process().mutex_.unlock(); };
    pthread_atfork([] { of_process().mutex_.lock(); }, unlock, unlock);
    return new BufferPool(std::min(kMaxIdleBytes, memory / 8));
  }();
  return *pool;
}

std::shared_ptr<void> BufferPool::allocate(size_t bytes) {
  const size_t size = region_size(bytes + kPage);
  std::unique_lock lock(mutex_);
  Region region = take_idle(size);
  if (region.start == nullptr) region = {map(size), size};
  if (region.start == nullptr) {
    shrink_to(0, 0);
    region.start = map(size);
    if (region.start == nullptr) return nullptr;
  }
  std::byte* start = region.start + stagger(allocations_++);
  lock.unlock();
  mark_usable(region.start, region.size, false);
  mark_usable(start, bytes, true);
  return {start, [this, region](void*) { release(region); }};
}

BufferPool::Statistics BufferPool::statistics() {
  const std::scoped_lock lock(mutex_);
  return statistics_;
}

// The newest is the likeliest to be in the cache.
BufferPool::Region BufferPool::take_idle(size_t size) {
  const auto found = std::ranges::find(idle_.rbegin(), idle_.rend(), size, &Region::size);
  if (found == idle_.rend()) {
    ++statistics_.mappings_made;
    return {};
  }
  const Region region = *found;
  idle_.erase(std::next(found).base());
  statistics_.idle_bytes -= size;
  return region;
}

void BufferPool::release(Region region) {
  if (region.size > max_idle_bytes_) {
    unmap(region.start, region.size);
    return;
  }
  mark_usable(region.start, region.size, false);
  const std::scoped_lock lock(mutex_);
  shrink_to(max_idle_bytes_ - region.size, kMaxIdleRegions - 1);
  idle_.push_back(region);
  statistics_.idle_bytes += region.size;
}

void BufferPool::shrink_to(size_t bytes, size_t regions) {
  while (statistics_.idle_bytes > bytes || idle_.size() > regions) {
    unmap(idle_.front().start, idle_.front().size);
    statistics_.idle_bytes -= idle_.front().size;
    idle_.erase(idle_.begin());
  }
}

std::shared_ptr<void> allocate_buffer(int64_t bytes) {
  STEPPE_INVARIANT(bytes >= 0);
  const auto size = static_cast<size_t>(bytes);
  if (size < kSmallestPooled) return allocate_small(size);
  std::shared_ptr<void> buffer = BufferPool::of_process().allocate(size);
  if (!buffer) {
    const double gibibytes = static_cast<double>(bytes) / (1U << 30U);
    throw OutOfMemory(fmt::format("out of memory: cannot allocate {} bytes ({:.1f} GiB)", bytes, gibibytes));
  }
  return buffer;
}

}  // namespace steppe::runtime
