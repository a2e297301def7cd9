#include "runtime/executable.h"

#include <algorithm>
#include <cstring>
#include <mutex>
#include <utility>

#include "base/error.h"
#include "base/interrupt.h"
#include "runtime/arguments.h"
#include "runtime/buffer.h"
#include "runtime/float_mode.h"
#include "runtime/gpu/executable.h"
#include "runtime/prepared_launch.h"
#include "runtime/work_queue.h"

namespace steppe::runtime {
namespace {

size_t target_of(const Jump& jump, const CallBuffers& buffers) {
  size_t choice = jump.targets.size() - 1;
  if (jump.selector) {
    const void* value = address_of(*jump.selector, buffers);
    const bool is_bool = jump.selector_type == ElementType::kBool;
    choice = std::min<size_t>(
        choice, is_bool ? *static_cast<const std::uint8_t*>(value) : *static_cast<const std::uint32_t*>(value));
  }
  return jump.targets[choice];
}

void run_routine(const RoutineFunction& routine, const RoutineCall& call, const CallBuffers& buffers) {
  const auto address = [&](const BufferRef& buffer) { return address_of(buffer, buffers); };
  std::vector<const void*> operands(call.operands.size());
  std::vector<void*> results(call.results.size());
  std::ranges::transform(call.operands, operands.begin(), address);
  std::ranges::transform(call.results, results.begin(), address);
  [[maybe_unused]] const DefaultFloatMode float_mode;
  routine(operands, results);
}

class SpareList {
 public:
  LaunchList exchange(LaunchList list) {
    const std::scoped_lock lock(mutex_);
    return std::exchange(list_, std::move(list));
  }

 private:
  std::mutex mutex_;
  LaunchList list_;
};

}  // namespace

struct Executable::State {
  LaunchList list;
  std::shared_ptr<const std::vector<LoadedFunction>> functions;
  std::vector<RoutineFunction> routines;
  std::vector<std::variant<PreparedLaunch, const RoutineCall*, const Jump*>> steps;
  std::vector<std::optional<size_t>> argument_in_result;
  int threads = 1;
  std::shared_ptr<const gpu::Executable> on_gpu;
  std::shared_ptr<SpareList> spare = std::make_shared<SpareList>();

  void prepare_steps();
};

void Executable::State::prepare_steps() {
  const auto exists = [&](const BufferRef& buffer) { return is_valid(buffer, list); };
  steps.reserve(list.steps.size());
  for (const Step& step : list.steps) {
    if (const auto* launch = std::get_if<Launch>(&step)) {
      const PreparedLaunch prepared(*launch, list, *functions);
      threads = std::max(threads, prepared.threads());
      steps.emplace_back(prepared);
    } else if (const auto* call = std::get_if<RoutineCall>(&step)) {
      STEPPE_INVARIANT(std::cmp_less(call->routine, routines.size()));
      STEPPE_INVARIANT(std::ranges::all_of(call->operands, exists) && std::ranges::all_of(call->results, exists));
      steps.emplace_back(call);
    } else {
      const Jump& jump = std::get<Jump>(step);
      STEPPE_INVARIANT(!jump.targets.empty() && (!jump.selector || exists(*jump.selector)));
      steps.emplace_back(&jump);
    }
  }
  argument_in_result.resize(list.results.size());
  for (const auto& [argument, result] : list.in_place) argument_in_result.at(result) = argument;
}

Executable::Executable(LaunchList list, std::vector<LoadedFunction> functions, std::vector<RoutineFunction> routines) {
  auto state = std::make_shared<State>(
      State{std::move(list), std::make_shared<std::vector<LoadedFunction>>(std::move(functions)), std::move(routines)});
  state->prepare_steps();
  state_ = std::move(state);
}

Executable::Executable(std::shared_ptr<const gpu::Executable> on_gpu) {
  const size_t results = on_gpu->list().results.size();
  state_ = std::make_shared<State>(
      State{.argument_in_result = std::vector<std::optional<size_t>>(results), .on_gpu = std::move(on_gpu)});
}

Executable::Executable(LaunchList list) {
  const size_t results = list.results.size();
  state_ = std::make_shared<State>(
      State{.list = std::move(list), .argument_in_result = std::vector<std::optional<size_t>>(results)});
}

Executable Executable::with(LaunchList list, std::vector<RoutineFunction> routines) const {
  if (state_->on_gpu)
    return Executable(std::make_shared<const gpu::Executable>(*state_->on_gpu, std::move(list), std::move(routines)));
  if (state_->steps.size() != state_->list.steps.size()) return Executable(std::move(list));
  const auto leave_list = [spare = state_->spare](State* gone) {
    spare->exchange(std::move(std::unique_ptr<State>(gone)->list));
  };
  const std::shared_ptr<State> state(new State{std::move(list), state_->functions, std::move(routines)}, leave_list);
  state->prepare_steps();
  Executable result = *this;
  result.state_ = state;
  return result;
}

LaunchList Executable::take_spare_list() const { return state_->spare->exchange({}); }

const LaunchList& Executable::list() const { return state_->on_gpu ? state_->on_gpu->list() : state_->list; }

const gpu::Executable* Executable::on_gpu() const { return state_->on_gpu.get(); }

std::vector<Array> Executable::call(std::span<const ArrayView> arguments, std::span<std::optional<Array>> donated,
                                    Probe* probe) const {
  check_arguments(arguments, list().arguments);
  std::vector<Array> copies;
  std::vector<const void*> inputs;
  inputs.reserve(arguments.size());
  for (const ArrayView& argument : arguments) {
    inputs.push_back(is_dense(argument) ? argument.data : copies.emplace_back(dense_copy(argument)).data());
  }
  std::vector<const void*> sorted = donated.empty() ? std::vector<const void*>{} : inputs;
  std::ranges::sort(sorted);
  const auto may_take = [&](size_t i) {
    return i < donated.size() && donated[i] && donated[i]->data() == inputs[i] &&
           std::ranges::equal_range(sorted, inputs[i]).size() == 1;
  };
  std::vector<Array> results;
  std::vector<void*> outputs;
  results.reserve(list().results.size());
  outputs.reserve(list().results.size());
  for (const TensorType& type : list().results) {
    const std::optional<size_t> argument = state_->argument_in_result[results.size()];
    results.push_back(argument && may_take(*argument) ? *std::exchange(donated[*argument], std::nullopt) : Array(type));
    outputs.push_back(results.back().data());
  }
  run(inputs, outputs, allocate_buffer, probe);
  return results;
}

void Executable::run(std::span<const void* const> arguments, std::span<void* const> results, const Allocator& allocate,
                     Probe* probe, std::shared_ptr<void> kept) const {
  const LaunchList& plan = list();
  STEPPE_INVARIANT(arguments.size() == plan.arguments.size() && results.size() == plan.results.size());
  if (state_->on_gpu) {
    state_->on_gpu->run_from_host(arguments, results, probe);
    return;
  }
  if (state_->steps.size() != plan.steps.size()) throw InputError("the program was compiled for a GPU that is absent");
  if (!kept) kept = set_up(arguments, allocate);
  for (const auto& [argument, result] : plan.in_place) {
    const int64_t bytes = plan.results[result].byte_size();
    if (bytes > 0 && results[result] != arguments[argument]) std::memcpy(results[result], arguments[argument], bytes);
  }
  run_steps(plan.setup_steps, plan.steps.size(), {.arguments = arguments, .results = results, .kept = kept.get()},
            allocate, probe);
}

std::shared_ptr<void> Executable::set_up(std::span<const void* const> arguments, const Allocator& allocate) const {
  const LaunchList& plan = list();
  STEPPE_INVARIANT(arguments.size() == plan.arguments.size());
  if (plan.setup_steps == 0) return nullptr;
  std::shared_ptr<void> kept = allocate(plan.kept_bytes);
  run_steps(0, plan.setup_steps, {.arguments = arguments, .kept = kept.get()}, allocate, nullptr);
  return kept;
}

void Executable::run_steps(size_t begin, size_t end, CallBuffers buffers, const Allocator& allocate,
                           Probe* probe) const {
  const LaunchList& plan = list();
  const std::shared_ptr<void> arena = plan.arena_bytes > 0 ? allocate(plan.arena_bytes) : nullptr;
  std::vector<std::shared_ptr<void>> scratch(plan.scratch_bytes > 0 ? static_cast<size_t>(state_->threads) : 0);
  for (std::shared_ptr<void>& buffer : scratch) buffer = allocate(plan.scratch_bytes);
  buffers.constants = plan.constants;
  buffers.arena = arena.get();
  buffers.scratch = scratch;

  WorkQueue queue(state_->threads > 1 ? state_->threads : 0);
  if (probe != nullptr) probe->steps.resize(state_->steps.size());
  for (size_t next = begin; next < end;) {
    StepTime* time = probe == nullptr ? nullptr : &probe->steps[next];
    const double start = probe == nullptr ? 0 : probe->clock();
    const auto& step = state_->steps[next++];
    if (const auto* launch = std::get_if<PreparedLaunch>(&step)) {
      launch->run(buffers, queue, probe, time);
      rethrow_interrupt();
    } else if (const auto* jump = std::get_if<const Jump*>(&step)) {
      const size_t after = std::exchange(next, target_of(**jump, buffers));
      if (next < after) check_interrupt();
    } else {
      const RoutineCall& call = *std::get<const RoutineCall*>(step);
      run_routine(state_->routines[call.routine], call, buffers);
    }
    if (probe == nullptr) continue;
    const double now = probe->clock();
    time->seconds += now - start;
    ++time->runs;
    if (now > probe->deadline) probe->is_late = true;
    if (probe->is_late) break;
  }

  // Last in, first out: the next call then gives each thread the scratch that is in its cache.
  while (!scratch.empty()) scratch.pop_back();
}

}  // namespace steppe::runtime
