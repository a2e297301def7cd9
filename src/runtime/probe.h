// Times the steps of a run, and may cut it short.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <limits>
#include <mutex>
#include <vector>

namespace steppe::runtime {

// Gives seconds. Any thread may call it.
using Clock = std::function<double()>;

inline double steady_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// Summed over the turns of any loops around the step.
struct StepTime {
  double seconds = 0;
  int64_t runs = 0;
  std::vector<double> stage_seconds;  // of a launch, summed over its threads
  int64_t tiles = 0;                  // of a sweep
  int64_t skipped_tiles = 0;
};

struct Probe {
  Clock clock = steady_seconds;
  // Once a block ends later than this, no other starts, and the results are left unfinished.
  double deadline = std::numeric_limits<double>::infinity();
  // Runs each launch on the calling thread, and counts the time that it would take with a core for each of its threads.
  bool simulates_cores = false;

  std::vector<StepTime> steps;
  std::atomic<bool> is_late = false;
  std::mutex mutex;
};

}  // namespace steppe::runtime
