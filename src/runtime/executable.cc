#include "runtime/executable.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "runtime/arguments.h"
#include "runtime/buffer.h"
#include "runtime/prepared_launch.h"
#include "runtime/work_queue.h"

namespace steppe::runtime {

struct Executable::State {
  LaunchList list;
  std::vector<LoadedFunction> functions;
  std::vector<PreparedLaunch> launches;
  int threads = 1;
};

Executable::Executable(LaunchList list, std::vector<LoadedFunction> functions) {
  auto state = std::make_shared<State>();
  state->list = std::move(list);
  state->functions = std::move(functions);
  for (const Launch& launch : state->list.launches) {
    state->launches.emplace_back(launch, state->list, state->functions);
    state->threads = std::max(state->threads, state->launches.back().threads());
  }
  state_ = std::move(state);
}

const LaunchList& Executable::list() const { return state_->list; }

std::vector<Array> Executable::call(std::span<const ArrayView> arguments) const {
  check_arguments(arguments, list().arguments);
  std::vector<Array> copies;
  std::vector<const void*> inputs;
  inputs.reserve(arguments.size());
  for (const ArrayView& argument : arguments) {
    inputs.push_back(is_dense(argument) ? argument.data : copies.emplace_back(dense_copy(argument)).data());
  }
  std::vector<Array> results;
  std::vector<void*> outputs;
  results.reserve(list().results.size());
  outputs.reserve(list().results.size());
  for (const TensorType& type : list().results) outputs.push_back(results.emplace_back(type).data());
  run(inputs, outputs, allocate_buffer);
  return results;
}

void Executable::run(std::span<const void* const> arguments, std::span<void* const> results,
                     const Allocator& allocate) const {
  const LaunchList& plan = list();
  STEPPE_INVARIANT(arguments.size() == plan.arguments.size() && results.size() == plan.results.size());
  const std::shared_ptr<void> arena = plan.arena_bytes > 0 ? allocate(plan.arena_bytes) : nullptr;
  std::vector<std::shared_ptr<void>> scratch(plan.scratch_bytes > 0 ? static_cast<size_t>(state_->threads) : 0);
  for (std::shared_ptr<void>& buffer : scratch) buffer = allocate(plan.scratch_bytes);

  const CallBuffers buffers = {arguments, results, plan.constants, arena.get(), scratch};
  WorkQueue queue(state_->threads > 1 ? state_->threads : 0);
  for (const PreparedLaunch& launch : state_->launches) launch.run(buffers, queue);

  // Last in, first out: the next call then gives each thread the scratch that is in its cache.
  while (!scratch.empty()) scratch.pop_back();
}

}  // namespace steppe::runtime
