#include "runtime/prepared_launch.h"

#include <algorithm>
#include <array>
#include <functional>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"
#include "runtime/float_mode.h"
#include "runtime/grid_cursor.h"
#include "runtime/simulation.h"
#include "runtime/thread_pool.h"

namespace steppe::runtime {
namespace {

// Enough to balance threads within one percent, and few enough that tiny tasks do not each pay for an atomic.
constexpr int64_t kMaxItemsPerThread = 128;
constexpr size_t kBuffersOnStack = 64;

int64_t checked_product(int64_t a, int64_t b) {
  int64_t product = 0;
  STEPPE_INVARIANT(a >= 0 && b >= 0 && !__builtin_mul_overflow(a, b, &product));
  return product;
}

}  // namespace

bool is_valid(const BufferRef& buffer, const LaunchList& list) {
  if (buffer.position < 0) return false;
  switch (buffer.kind) {
    case BufferRef::Kind::kArgument: return std::cmp_less(buffer.position, list.arguments.size());
    case BufferRef::Kind::kResult: return std::cmp_less(buffer.position, list.results.size());
    case BufferRef::Kind::kConstant: return std::cmp_less(buffer.position, list.constants.size());
    case BufferRef::Kind::kArena: return buffer.position <= list.arena_bytes;
    case BufferRef::Kind::kScratch: return buffer.position <= list.scratch_bytes;
    case BufferRef::Kind::kKept: return buffer.position <= list.kept_bytes;
  }
  return false;
}

void* address_of(const BufferRef& buffer, const CallBuffers& buffers, void* scratch) {
  const auto position = static_cast<size_t>(buffer.position);
  switch (buffer.kind) {
    case BufferRef::Kind::kArgument: return const_cast<void*>(buffers.arguments[position]);
    case BufferRef::Kind::kResult: return buffers.results[position];
    case BufferRef::Kind::kConstant: return const_cast<std::byte*>(buffers.constants[position]->data());
    case BufferRef::Kind::kArena: return static_cast<std::byte*>(buffers.arena) + position;
    case BufferRef::Kind::kScratch: return static_cast<std::byte*>(scratch) + position;
    case BufferRef::Kind::kKept: return static_cast<std::byte*>(buffers.kept) + position;
  }
  return nullptr;
}

// One thread's part in one launch.
class PreparedLaunch::Runner {
 public:
  Runner(const PreparedLaunch& launch, CallBuffers& buffers, int worker, Probe* probe)
      : launch_(launch), stages_(launch.launch_->stages), cursor_(*launch.launch_, launch.steps_), probe_(probe) {
    if (probe != nullptr) stage_seconds_.resize(stages_.size());
    addresses_ = few_addresses_.data();
    if (launch.buffers_ > kBuffersOnStack) {
      std::vector<void*>& many = launch.threads_ == 1 ? buffers.addresses[launch.launch_] : many_addresses_;
      const bool are_known = !many.empty();
      many.resize(launch.buffers_);
      addresses_ = many.data();
      if (are_known) return;
    }
    void* scratch = buffers.scratch.empty() ? nullptr : buffers.scratch[static_cast<size_t>(worker)].get();
    void** address = addresses_;
    for (const Stage& stage : stages_) {
      for (const BufferRef& buffer : stage.buffers) *address++ = address_of(buffer, buffers, scratch);
    }
  }

  void run_tasks(int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end && !is_late(); next_task_ = ++task) {
      if (task == next_task_) {
        cursor_.next_task();
      } else {
        cursor_.seek_task(task);
      }
      if (launch_.launch_->sweep) {
        run_tiles();
        continue;
      }
      for (int64_t left = cursor_.steps_in_task(); left > 1 && !is_late(); --left) {
        run_step(stages_, addresses_, false);
        cursor_.next_step();
      }
      if (!is_late()) run_step(stages_, addresses_, true);
    }
  }

  void add_times_to(StepTime* time) const {
    if (probe_ == nullptr) return;
    const std::scoped_lock lock(probe_->mutex);
    time->tiles += tiles_;
    time->skipped_tiles += skipped_tiles_;
    time->stage_seconds.resize(stages_.size());
    for (size_t i = 0; i < stages_.size(); ++i) time->stage_seconds[i] += stage_seconds_[i];
  }

 private:
  bool is_late() const { return probe_ != nullptr && probe_->is_late.load(std::memory_order_relaxed); }

  void run_tiles() {
    const Launch& launch = *launch_.launch_;
    const auto gate = stages_.first(launch.sweep->gate_stages);
    const GridAxis& columns = launch.grid.back();
    const int rows = static_cast<int>(launch.grid.size()) - 2;
    for (int64_t run = cursor_.block()[kPartSlot]; run * columns.count < launch_.steps_; run += launch.parts) {
      cursor_.seek_step(run * columns.count);
      // Masks seldom rule out the diagonal, and the largest score there helps to rule out other tiles.
      const int64_t diagonal = std::min(cursor_.block()[origin_slot(rows)] / columns.block, columns.count - 1);
      for (int64_t i = 0; i < columns.count && !is_late(); ++i, ++tiles_) {
        cursor_.seek_step((run * columns.count) + ((diagonal + i) % columns.count));
        void** rest = run_stages(gate, addresses_, true, 0, false);
        const bool is_needed =
            gate.empty() ||
            *static_cast<const int32_t*>(rest[launch.sweep->gate_buffer - std::ssize(gate.back().buffers)]) != 0;
        if (is_needed) run_step(stages_.subspan(gate.size()), rest, true);
        skipped_tiles_ += is_needed ? 0 : 1;
      }
    }
  }

  void run_step(std::span<const Stage> stages, void** addresses, bool is_last) {
    run_stages(stages, addresses, is_last, cursor_.take_moved_axes(), std::exchange(started_, true));
  }

  // A kOnChange stage is up to date after every step, so it is due when a watched axis moved since the step before.
  // Gives the addresses of the stage after these.
  void** run_stages(std::span<const Stage> stages, void** addresses, bool is_last, uint64_t moved, bool started) {
    double now = probe_ == nullptr ? 0 : probe_->clock();
    for (const Stage& stage : stages) {
      void** own = std::exchange(addresses, addresses + stage.buffers.size());
      if (stage.when == Stage::When::kOnChange && started && (moved & stage.watched_axes) == 0) continue;
      if (stage.when == Stage::When::kLastStep && !is_last) continue;
      launch_.functions_[stage.function].entry(own, cursor_.block(), stage.parameters.data());
      if (probe_ == nullptr) continue;
      const double start = std::exchange(now, probe_->clock());
      stage_seconds_[&stage - stages_.data()] += now - start;
      if (now > probe_->deadline) probe_->is_late = true;
    }
    return addresses;
  }

  [[maybe_unused]] DefaultFloatMode float_mode_;
  const PreparedLaunch& launch_;
  std::span<const Stage> stages_;
  GridCursor cursor_;
  Probe* probe_;
  std::vector<double> stage_seconds_;
  std::array<void*, kBuffersOnStack> few_addresses_;
  std::vector<void*> many_addresses_;
  void** addresses_ = nullptr;
  int64_t next_task_ = -1;
  int64_t tiles_ = 0;
  int64_t skipped_tiles_ = 0;
  bool started_ = false;
};

PreparedLaunch::PreparedLaunch(const Launch& launch, const LaunchList& list, std::span<const LoadedFunction> functions)
    : launch_(&launch), functions_(functions.data()), tasks_(launch.parts) {
  STEPPE_INVARIANT(launch.grid.size() <= kMaxGridAxes && launch.parts > 0 && launch.threads > 0);
  STEPPE_INVARIANT(launch.parallel_axes >= 0 && std::cmp_less_equal(launch.parallel_axes, launch.grid.size()));
  for (size_t axis = 0; axis < launch.grid.size(); ++axis) {
    int64_t& count = std::cmp_less(axis, launch.parallel_axes) ? tasks_ : steps_;
    count = checked_product(count, launch.grid[axis].count);
  }
  if (steps_ == 0) tasks_ = 0;
  STEPPE_INVARIANT(tasks_ == 0 || launch.parts <= steps_ || launch.sweep);
  if (launch.sweep) {
    const auto [stages, buffer] = *launch.sweep;
    STEPPE_INVARIANT(launch.grid.size() >= 2 && launch.grid.back().block > 0 && stages >= 0 && buffer >= 0);
    STEPPE_INVARIANT(stages == 0 ||
                     (stages <= std::ssize(launch.stages) && buffer < std::ssize(launch.stages[stages - 1].buffers)));
  }

  threads_ = static_cast<int>(std::clamp<int64_t>(tasks_, 1, launch.threads));
  tasks_per_item_ = std::max<int64_t>(1, ceil_div(tasks_, threads_ * kMaxItemsPerThread));
  items_ = static_cast<uint32_t>(ceil_div(tasks_, tasks_per_item_));

  for (const Stage& stage : launch.stages) {
    const auto function = static_cast<size_t>(stage.function);
    STEPPE_INVARIANT(function < functions.size() && functions[function].entry != nullptr);
    for (const BufferRef& buffer : stage.buffers) STEPPE_INVARIANT(is_valid(buffer, list));
    buffers_ += stage.buffers.size();
  }
}

// Each worker's share starts afresh, so it packs for itself. They use one scratch, which a core of its own would keep
// in its cache.
void PreparedLaunch::simulate(CallBuffers& buffers, Probe& probe, StepTime& time) const {
  const double start = probe.clock();
  std::vector<double> seconds;
  for (int64_t worker = 1; worker <= threads_; ++worker) {
    Runner runner(*this, buffers, 0, &probe);
    while (std::ssize(seconds) < ceil_div(worker * items_, threads_)) {
      const int64_t begin = std::ssize(seconds) * tasks_per_item_;
      const double before = probe.clock();
      runner.run_tasks(begin, std::min(begin + tasks_per_item_, tasks_));
      seconds.push_back(probe.clock() - before);
    }
    runner.add_times_to(&time);
  }
  // The caller adds the time that has really passed.
  time.seconds += simulated_makespan(seconds, threads_);
  time.seconds -= probe.clock() - start;
}

void PreparedLaunch::run(CallBuffers& buffers, WorkQueue& queue, Probe* probe, StepTime* time) const {
  if (threads_ == 1) {
    Runner runner(*this, buffers, 0, probe);
    runner.run_tasks(0, tasks_);
    runner.add_times_to(time);
    return;
  }
  if (probe != nullptr && probe->simulates_cores) return simulate(buffers, *probe, *time);
  queue.reset(items_, threads_);
  const auto work = [&](int worker) {
    Runner runner(*this, buffers, worker, probe);
    while (const std::optional<uint32_t> item = queue.take(worker)) {
      const int64_t begin = *item * tasks_per_item_;
      runner.run_tasks(begin, std::min(begin + tasks_per_item_, tasks_));
    }
    runner.add_times_to(time);
  };
  run_on_threads(threads_, std::cref(work));  // by reference, std::function does not allocate
}

}  // namespace steppe::runtime
