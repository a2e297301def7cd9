#include "compiler/explain/machine_limits.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "codegen/cpu/jit.h"
#include "kernel/builder.h"
#include "runtime/buffer.h"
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

kernel::Function multiply_adds(int lanes) {
  using kernel::Value;
  kernel::Builder builder;
  const kernel::Address memory{builder.add_buffer({.written = true}), builder.index(0)};
  const Value factor = builder.load(memory, lanes);
  std::vector<Value> sums(kChains);
  for (int i = 0; i < kChains; ++i) sums[i] = builder.variable(builder.number({ElementType::kFloat32, lanes}, i));
  builder.loop(builder.index(0), builder.index(kSteps), 1, [&](Value) {
    for (Value sum : sums)
      builder.write(sum, builder.apply(ScalarOp::kMultiplyAdd, {builder.read(sum), factor, factor}));
  });
  Value total = factor;
  for (Value sum : sums) total = builder.apply(ScalarOp::kAdd, {total, builder.read(sum)});
  builder.store(memory, total);
  return builder.finish();
}

double operation_rate(const kernel::CpuTarget& target) {
  const int lanes = target.vector_bytes / size_of(ElementType::kFloat32);
  const codegen::NativeCode code = codegen::compile_function(multiply_adds(lanes), target.isa);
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

}  // namespace

MachineLimits measure_limits(const kernel::CpuTarget& target) {
  static std::mutex mutex;
  // Never destroyed: another thread may be here while the process exits.
  static auto& known = *new std::map<std::pair<kernel::Isa, int>, MachineLimits>;
  const std::scoped_lock lock(mutex);
  MachineLimits& limits = known[{target.isa, target.threads}];
  if (limits.bytes == 0) limits = {operation_rate(target), copy_rate(target)};
  return limits;
}

}  // namespace steppe::compiler
