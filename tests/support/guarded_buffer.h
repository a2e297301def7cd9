// Sanitizers cannot see generated code, so its buffers border on pages that fault.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace steppe::test {

// As floats of any width these bytes are NaN, so a value that was never written shows in the results.
constexpr std::byte kPoison{0xFF};

enum class GuardSide : std::uint8_t { kEnd, kStart };

// Starts out as poison. A guard page touches it on `side`, and lies within a page of it on the other.
class GuardedBuffer {
 public:
  // The size is rounded up to `alignment`, a power of two, to place the buffer.
  GuardedBuffer(std::int64_t bytes, GuardSide side, std::int64_t alignment = 1);
  ~GuardedBuffer();
  GuardedBuffer(const GuardedBuffer&) = delete;
  GuardedBuffer& operator=(const GuardedBuffer&) = delete;

  std::byte* data() const { return contents_.data(); }

  // Whether the bytes between the buffer and its guard pages are still poison.
  bool margins_intact() const;
  void make_read_only();

 private:
  std::span<std::byte> mapping_, accessible_, contents_;
};

}  // namespace steppe::test
