#pragma once

#include <functional>

namespace steppe::runtime {

// The processors that affinity and the container's CPU quota allow.
int available_processors();

// Calls work(0) on this thread and offers work(1) to work(threads - 1) to the process's pool. Those offers may go
// untaken (the pool is busy, or work(0) returned first), so workers must claim their jobs from shared state. Returns
// when all calls that started have ended, and rethrows the first exception.
void run_on_threads(int threads, const std::function<void(int worker)>& work);

}  // namespace steppe::runtime
