// How routines share their work among the pool's threads.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "runtime/buffer.h"

namespace steppe::library {

// How many of `threads` are worth waking for work that takes one thread about this long.
int threads_for(double nanoseconds, int threads);

// Hands out consecutive ranges of the items from 0 to a count, each once and in order.
using NextRange = std::function<bool(std::int64_t& begin, std::int64_t& end)>;

// Calls `worker` on up to `threads` threads. Ranges start at multiples of `grain`.
void share_ranges(std::int64_t count, std::int64_t grain, int threads,
                  const std::function<void(const NextRange&)>& worker);

// The same, for work that keeps nothing from one range to the next.
void for_ranges(std::int64_t count, std::int64_t grain, int threads,
                const std::function<void(std::int64_t begin, std::int64_t end)>& work);

// Aligned and uninitialized.
template <typename T>
std::shared_ptr<T> allocate(std::int64_t count) {
  return std::static_pointer_cast<T>(runtime::allocate_buffer(count * std::int64_t{sizeof(T)}));
}

}  // namespace steppe::library
