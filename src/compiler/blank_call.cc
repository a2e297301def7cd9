#include "compiler/blank_call.h"

#include <algorithm>
#include <utility>

#include "compiler/blank_data.h"
#include "runtime/buffer.h"
#include "runtime/gpu/executable.h"

namespace steppe::compiler {

BlankCall::BlankCall(const runtime::Executable& executable) : on_host_(blank_arrays(executable.list().arguments)) {
  std::ranges::move(blank_arrays(executable.list().results), std::back_inserter(on_host_));
  if (executable.on_gpu() == nullptr) return;
  for (const Array& array : std::exchange(on_host_, {}))
    on_device_.push_back(executable.on_gpu()->device().upload(array.view()));
}

double BlankCall::time(const runtime::Executable& executable, runtime::Probe& probe, double limit) {
  const size_t count = executable.list().arguments.size();
  if (const runtime::gpu::Executable* gpu = executable.on_gpu()) {
    std::vector<runtime::gpu::Pointer> pointers(on_device_.size());
    std::ranges::transform(on_device_, pointers.begin(), &runtime::gpu::DeviceArray::pointer);
    const runtime::gpu::DeviceArray arena = gpu->device().allocate({ElementType::kUInt8, {gpu->list().arena_bytes}});
    gpu->run(std::span(pointers).first(count), std::span(pointers).subspan(count), arena.pointer, 0, &probe);
    double seconds = 0;
    for (const runtime::StepTime& step : probe.steps) seconds += step.seconds;
    return seconds;
  }
  return time_on_host(executable, &probe, limit);
}

double BlankCall::time(const runtime::Executable& executable) {
  runtime::Probe probe;
  return executable.on_gpu() != nullptr ? time(executable, probe, 0) : time_on_host(executable, nullptr, 0);
}

double BlankCall::time_on_host(const runtime::Executable& executable, runtime::Probe* probe, double limit) {
  const size_t count = executable.list().arguments.size();
  std::vector<void*> pointers(on_host_.size());
  std::ranges::transform(on_host_, pointers.begin(), [](Array& array) { return array.data(); });
  const std::span<const void* const> inputs(pointers.data(), count);
  const std::shared_ptr<void> kept = executable.set_up(inputs, runtime::allocate_buffer);
  const runtime::Clock clock = probe == nullptr ? runtime::steady_seconds : probe->clock;
  const double start = clock();
  if (probe != nullptr) probe->deadline = std::min(probe->deadline, start + limit);
  executable.run(inputs, std::span(pointers).subspan(count), runtime::allocate_buffer, probe, kept);
  return clock() - start;
}

}  // namespace steppe::compiler
