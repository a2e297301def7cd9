#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/launch.h"
#include "runtime/probe.h"
#include "steppe/array.h"

namespace steppe::runtime {

struct CallBuffers;
namespace gpu {
class Executable;
}

struct LoadedFunction {
  void (*entry)(void* const* buffers, const int64_t* block, const int64_t* parameters) = nullptr;
  std::shared_ptr<const void> owner;
};

// Gives memory for the arena or for one thread's scratch.
using Allocator = std::function<std::shared_ptr<void>(int64_t bytes)>;

// Any number of threads may run it at once. Copies share its code.
class Executable {
 public:
  Executable(LaunchList list, std::vector<LoadedFunction> functions, std::vector<RoutineFunction> routines = {});

  // Its calls copy the arguments to the GPU, and the results back.
  explicit Executable(std::shared_ptr<const gpu::Executable> on_gpu);
  // One that can be described and not run, as its machine is absent.
  explicit Executable(LaunchList list);

  // The same code with other numbers.
  Executable with(LaunchList list, std::vector<RoutineFunction> routines) const;
  // That of such an executable which is gone, or an empty one. Copying into it saves thousands of allocations.
  LaunchList take_spare_list() const;

  const LaunchList& list() const;
  const gpu::Executable* on_gpu() const;

  // Checks the arguments, makes dense copies of those that are strided or misaligned, and allocates the results.
  // Where donated[i] holds argument i's own array, a result may take it over.
  std::vector<Array> call(std::span<const ArrayView> arguments, std::span<std::optional<Array>> donated = {},
                          Probe* probe = nullptr) const;

  // Needs dense buffers of the right sizes, aligned to their elements. Without `kept` it runs the setup steps too.
  void run(std::span<const void* const> arguments, std::span<void* const> results, const Allocator& allocate,
           Probe* probe = nullptr, std::shared_ptr<void> kept = nullptr) const;

  // Runs the setup steps, and gives what they leave for calls with the same frozen arguments. Null if there are none.
  std::shared_ptr<void> set_up(std::span<const void* const> arguments, const Allocator& allocate) const;

 private:
  void run_steps(size_t begin, size_t end, CallBuffers buffers, const Allocator& allocate, Probe* probe) const;

  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace steppe::runtime
