#include "compiler/explain/machine_limits.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "codegen/cpu/jit.h"
#include "compiler/blank_call.h"
#include "compiler/environment.h"
#include "compiler/explain/recording.h"
#include "compiler/gpu_link.h"
#include "kernel/builder.h"
#include "runtime/buffer.h"
#include "runtime/gpu/executable.h"
#include "runtime/probe.h"
#include "runtime/thread_pool.h"

namespace steppe::compiler {
namespace {

constexpr int kChains = 12;
constexpr int64_t kSteps = 100'000;
constexpr int kJobsPerThread = 4;

// A shared machine only ever takes speed away, so the fastest run counts.
double least_seconds(int runs, int threads, const std::function<void(int job)>& work) {
  double least = std::numeric_limits<double>::infinity();
  for (int run = 0; run < runs; ++run) {
    std::atomic<int> next = 0;
    const double start = runtime::steady_seconds();
    runtime::run_on_threads(threads, [&](int /*worker*/) {
      for (int job = next++; job < kJobsPerThread * threads; job = next++) work(job);
    });
    least = std::min(least, runtime::steady_seconds() - start);
  }
  return least;
}

// No sum stays negative, so nothing is stored, but no compiler knows that.
kernel::Function multiply_adds(int lanes, int64_t steps, int gpu_threads = 0) {
  using kernel::Value;
  kernel::Builder builder;
  const kernel::Address memory{builder.add_buffer({.written = true}), builder.index(0)};
  Value factor = builder.load(memory, lanes);
  // A GPU may compute what all threads have in common only once.
  if (gpu_threads > 0) {
    const Value thread = builder.convert(builder.block_value(kernel::kThreadNumberSlot), ElementType::kFloat32);
    factor = builder.apply(ScalarOp::kMultiplyAdd, {thread, builder.number({ElementType::kFloat32, 1}, -1e-3), factor});
  }
  std::vector<Value> sums(kChains);
  for (int i = 0; i < kChains; ++i) sums[i] = builder.variable(builder.number({ElementType::kFloat32, lanes}, i));
  const auto add_terms = [&](Value /*counter*/) {
    for (Value sum : sums)
      builder.write(sum, builder.apply(ScalarOp::kMultiplyAdd, {builder.read(sum), factor, factor}));
  };
  builder.loop(builder.index(0), builder.index(steps), 1, add_terms, gpu_threads > 0 ? 10 : 0);
  Value total = factor;
  for (Value sum : sums) total = builder.apply(ScalarOp::kAdd, {total, builder.read(sum)});
  builder.store(memory, total,
                builder.apply(ScalarOp::kLess, {total, builder.number({ElementType::kFloat32, lanes}, 0)}));
  return builder.finish(gpu_threads);
}

double operation_rate(const kernel::CpuTarget& target) {
  const int lanes = target.vector_bytes / size_of(ElementType::kFloat32);
  const codegen::NativeCode code = codegen::compile_function(multiply_adds(lanes, kSteps), target.isa);
  const double seconds = least_seconds(30, target.threads, [&](int /*job*/) {
    std::vector<float> memory(lanes, 0.5F);
    void* buffer = memory.data();
    code.entry(&buffer, nullptr, nullptr);
  });
  return 2.0 * kChains * kSteps * lanes * kJobsPerThread * target.threads / seconds;
}

double copy_rate(const kernel::CpuTarget& target) {
  const int64_t jobs = int64_t{kJobsPerThread} * target.threads;
  const int64_t share = std::clamp<int64_t>(2 * target.l3_bytes, 64 << 20, 128 << 20) / jobs;
  const std::shared_ptr<void> memory = runtime::allocate_buffer(2 * share * jobs);
  const auto source = [&](int job) { return static_cast<std::byte*>(memory.get()) + (2 * share * job); };
  least_seconds(1, target.threads, [&](int job) { std::memset(source(job), 1, 2 * share); });
  const double seconds =
      least_seconds(4, target.threads, [&](int job) { std::memcpy(source(job) + share, source(job), share); });
  return 2 * static_cast<double>(share * jobs) / seconds;
}

MachineLimits limits_of(const CompiledProgram& program, runtime::gpu::Device& device) {
  const kernel::GpuTarget& target = *program.gpu;
  const int64_t blocks = int64_t{16} * target.cores;
  const int64_t steps = target.is_processor ? kSteps / 1000 : kSteps / 10;
  const Settings settings{.target = program.target, .gpu = target, .device = &device};
  const Stage stage{.buffers = {{BufferRef::Kind::kResult, 0}}};
  const schedule::Schedule schedule{
      {.results = {{ElementType::kFloat32, {2}}}, .steps = {Launch{{{blocks, 1, blocks}}, 1, 1, 1, {stage}}}},
      {multiply_adds(1, steps, target.block_threads)}};
  const runtime::Executable chains = link_for_gpu(schedule, settings, {}).executable;
  BlankCall call(chains);

  runtime::gpu::Driver& driver = device.driver();
  const int64_t bytes = std::min<int64_t>(driver.facts().memory_bytes / 16, target.is_processor ? 64 << 20 : 512 << 20);
  const runtime::gpu::DeviceArray memory = device.allocate_for_any_stream({ElementType::kUInt8, {2 * bytes}});
  double computing = std::numeric_limits<double>::infinity();
  double copying = computing;
  for (int run = 0; run < 4; ++run) {
    runtime::Probe probe;
    computing = std::min(computing, call.time(chains, probe, 0));
    copying = std::min(copying, driver.time(0, [&] { driver.copy(memory.pointer + bytes, memory.pointer, bytes, 0); }));
  }
  return {2.0 * kChains * static_cast<double>(steps * blocks) * target.block_threads / computing,
          2 * static_cast<double>(bytes) / copying};
}

}  // namespace

MachineLimits measure_limits(const CompiledProgram& program) {
  static std::mutex mutex;
  // Never destroyed: another thread may be here while the process exits.
  static auto& known = *new std::map<std::string, MachineLimits>;
  const std::scoped_lock lock(mutex);
  const runtime::gpu::Executable* gpu = program.executable.on_gpu();
  const bool is_simulated = gpu == nullptr && simulates_cores();
  kernel::CpuTarget target = program.target;
  const int scale = is_simulated ? std::exchange(target.threads, 1) : 1;
  MachineLimits& limits = known[gpu == nullptr ? describe(target) : gpu->device().name()];
  if (limits.bytes == 0) {
    limits =
        gpu == nullptr ? MachineLimits{operation_rate(target), copy_rate(target)} : limits_of(program, gpu->device());
  }
  return {scale * limits.operations, scale * limits.bytes, is_simulated};
}

}  // namespace steppe::compiler
