#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "base/launch.h"
#include "runtime/executable.h"
#include "runtime/work_queue.h"

namespace steppe::runtime {

// The memory of one call.
struct CallBuffers {
  std::span<const void* const> arguments;
  std::span<void* const> results;
  std::span<const std::shared_ptr<const std::vector<std::byte>>> constants;
  void* arena = nullptr;
  std::span<const std::shared_ptr<void>> scratch;  // by worker; empty if there is none
  void* kept = nullptr;
  // The addresses of launches that have many and run on the calling thread, so that a loop works them out once.
  std::map<const Launch*, std::vector<void*>> addresses;
};

bool is_valid(const BufferRef& buffer, const LaunchList& list);
// Functions take one table for what they read and what they write, so this is never a pointer to const.
void* address_of(const BufferRef& buffer, const CallBuffers& buffers, void* scratch = nullptr);

// A launch, checked, with all that does not depend on the call worked out. It points into the launch and the
// functions.
class PreparedLaunch {
 public:
  PreparedLaunch(const Launch& launch, const LaunchList& list, std::span<const LoadedFunction> functions);

  int threads() const { return threads_; }

  // The queue needs room for threads() workers if that is more than one. A probe needs the step's `time`.
  void run(CallBuffers& buffers, WorkQueue& queue, Probe* probe, StepTime* time) const;

 private:
  class Runner;

  void simulate(CallBuffers& buffers, Probe& probe, StepTime& time) const;

  const Launch* launch_;
  const LoadedFunction* functions_;
  size_t buffers_ = 0;  // of all stages
  int64_t tasks_ = 1;
  int64_t steps_ = 1;
  int64_t tasks_per_item_ = 1;  // of the work queue
  uint32_t items_ = 0;
  int threads_ = 1;
};

}  // namespace steppe::runtime
