#include "support/guarded_buffer.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <system_error>

#include "base/arithmetic.h"

namespace steppe::test {
namespace {

void protect(std::span<std::byte> pages, int access) {
  if (mprotect(pages.data(), pages.size(), access) != 0) {
    throw std::system_error(errno, std::generic_category(), "mprotect");
  }
}

}  // namespace

GuardedBuffer::GuardedBuffer(std::int64_t bytes, GuardSide side, std::int64_t alignment) {
  // Wide, since a stray access is often whole rows away.
  const std::int64_t page = sysconf(_SC_PAGESIZE);
  const std::int64_t guard = 256 * page;
  const std::int64_t inside = round_up(bytes, page);
  const auto total = static_cast<size_t>(inside + (2 * guard));
  void* start = mmap(nullptr, total, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "mmap");
  mapping_ = {static_cast<std::byte*>(start), total};
  accessible_ = mapping_.subspan(guard, inside);
  contents_ = accessible_.subspan(side == GuardSide::kStart ? 0 : inside - round_up(bytes, alignment), bytes);
  protect(accessible_, PROT_READ | PROT_WRITE);
  std::memset(accessible_.data(), static_cast<int>(kPoison), accessible_.size());
}

GuardedBuffer::~GuardedBuffer() { munmap(mapping_.data(), mapping_.size()); }

bool GuardedBuffer::margins_intact() const {
  const auto is_poison = [](std::byte byte) { return byte == kPoison; };
  const size_t before = contents_.data() - accessible_.data();
  return std::ranges::all_of(accessible_.first(before), is_poison) &&
         std::ranges::all_of(accessible_.subspan(before + contents_.size()), is_poison);
}

void GuardedBuffer::make_read_only() { protect(accessible_, PROT_READ); }

}  // namespace steppe::test
