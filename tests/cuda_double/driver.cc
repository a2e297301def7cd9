// A stand-in for NVIDIA's driver that holds its caller to the documented rules, and aborts where one is broken. Work
// waits in its stream until something must finish it, so a missing wait gives a wrong result.
// Settings: CUDA_DOUBLE_VERSION, CUDA_DOUBLE_DEVICES, CUDA_DOUBLE_CAPABILITY and CUDA_DOUBLE_MEMORY, in bytes.
#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <thread>
#include <vector>

#include "cuda_double/module.h"
#include "runtime/gpu/cuda_api.h"

namespace {

using namespace steppe::runtime::gpu::cuda;
using steppe::test::Module;

constexpr Result kInvalidValue = 1;
constexpr Result kInvalidDevice = 101;
constexpr Result kInvalidImage = 200;
constexpr Result kNotFound = 500;
constexpr Result kIllegalAddress = 700;

struct Work {
  const Module* module;
  unsigned blocks;
  unsigned threads;
  unsigned shared_bytes;
  std::vector<Address> parameters;
};

struct Graph {
  std::deque<Work> nodes;
};

struct Instance {
  const Graph* source;
  std::vector<Work> nodes;
};

struct Event {
  Handle stream = nullptr;
  std::shared_ptr<double> milliseconds;  // negative until it is reached
};

struct State {
  std::recursive_mutex mutex;
  bool is_started = false;
  std::array<char, 8> contexts{};
  std::map<Address, size_t> allocations;
  size_t allocated = 0;
  std::map<Handle, std::deque<std::function<void()>>> streams;
  std::set<Handle> alive;
  std::map<std::string, long> calls;
  Handle last_stream = nullptr;
  std::optional<Handle> capturing_stream;
  std::vector<std::function<void()>> captured;
  std::atomic<bool> is_held = false;
  Result fault = kSuccess;  // which every later wait gives
  std::array<char, 8> own_streams{};
};

// Never destroyed, as a driver outlives its callers.
State& state = *new State;
thread_local std::vector<Handle> current_contexts;
thread_local int capture_mode = 0;
thread_local bool has_waited = true;  // for all work, since it last queued any

long setting(const char* name, long fallback) {
  const char* text = std::getenv(name);
  return text == nullptr ? fallback : std::stol(text);
}

int most_shared_bytes() {
  const long capability = setting("CUDA_DOUBLE_CAPABILITY", 90);
  return (capability < 80 ? 64 : capability == 80 ? 163 : capability == 90 ? 227 : 99) << 10;
}

void require(bool holds, const char* rule) {
  if (holds) return;
  std::fprintf(stderr, "a rule of CUDA is broken: %s\n", rule);
  std::abort();
}

enum class Needs { kStart, kContext };

[[nodiscard]] std::unique_lock<std::recursive_mutex> enter(const char* function, Needs needs = Needs::kContext) {
  std::unique_lock lock(state.mutex);
  require(state.is_started, "cuInit comes first");
  require(needs == Needs::kStart || !current_contexts.empty(), "a context must be current");
  ++state.calls[function];
  return lock;
}

template <typename Object>
Result create(Handle* handle, Object* object) {
  state.alive.insert(*handle = object);
  return kSuccess;
}

template <typename Object>
Object& alive(Handle handle) {
  require(state.alive.contains(handle), "a handle is used only until it is destroyed");
  return *static_cast<Object*>(handle);
}

template <typename Object>
Result destroy(Handle handle) {
  delete &alive<Object>(handle);
  state.alive.erase(handle);
  return kSuccess;
}

Result queue(Handle stream, std::function<void()> work) {
  has_waited = false;
  state.last_stream = stream;
  if (stream == state.capturing_stream) {
    state.captured.push_back(std::move(work));
  } else {
    state.streams[stream].push_back(std::move(work));
  }
  return kSuccess;
}

void finish(Handle stream) {
  for (auto& waiting = state.streams[stream]; !waiting.empty(); waiting.pop_front()) waiting.front()();
}

void require_relaxed() {
  require(!state.capturing_stream || capture_mode == kRelaxedCapture,
          "during a capture, only a relaxed thread allocates or waits");
}

// Memory that the test got elsewhere stands for another library's.
void* bytes_at(Address address, size_t count) {
  const auto after = state.allocations.upper_bound(address);
  if (after != state.allocations.begin()) {
    const auto& [start, size] = *std::prev(after);
    require(address >= start + size || address + count <= start + size, "a copy stays within its allocation");
  }
  return std::bit_cast<void*>(address);
}

Work work_of(const KernelNode& node) {
  const Module& module = alive<Module>(node.function);
  require(node.grid[0] > 0 && node.grid[0] < (1U << 31U) && node.grid[1] * node.grid[2] == 1, "the grid fits");
  require(node.block[0] == module.most_threads() && node.block[1] * node.block[2] == 1, "the block fits the kernel");
  require(node.extra == nullptr, "parameters come one way only");
  require(node.shared_bytes <= module.most_shared_bytes, "a kernel gets more than 48 KiB only on request");
  Work work{&module, node.grid[0], node.block[0], node.shared_bytes};
  for (int i = 0; i < module.parameter_count(); ++i)
    work.parameters.push_back(*static_cast<Address*>(node.parameters[i]));
  return work;
}

Result queue(Handle stream, const Work& work) {
  return queue(stream, [work] {
    alive<Module>(const_cast<Module*>(work.module))
        .run(work.blocks, work.threads, work.shared_bytes, work.parameters.data());
  });
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
extern "C" {

#define STEPPE_DECLARE(name, symbol, ...) Result symbol(__VA_ARGS__);
STEPPE_CUDA_FUNCTIONS(STEPPE_DECLARE)

// For tests.
long double_calls(const char* function) { return state.calls[function]; }
Handle double_last_stream() { return state.last_stream; }
void double_begin_capture(Handle stream) { state.capturing_stream = stream; }
void double_end_capture() { state.capturing_stream.reset(); }
void double_replay() {
  for (const auto& work : state.captured) work();
}
// Work then never ends until it is let go.
void double_hold(bool is_held) { state.is_held = is_held; }
void double_fault() { state.fault = kIllegalAddress; }
int double_current_device() {
  return current_contexts.empty()
             ? 0
             : static_cast<int>(static_cast<char*>(current_contexts.back()) - state.contexts.data());
}
// As another library would.
void double_copy(Handle stream, void* to, const void* from, size_t bytes) {
  queue(stream, [=] { std::memcpy(to, from, bytes); });
}
void double_finish(Handle stream) { finish(stream); }

Result cuInit(unsigned flags) {
  state.is_started = flags == 0 && setting("CUDA_DOUBLE_DEVICES", 2) > 0;
  return state.is_started ? kSuccess : kNoDevice;
}

Result cuDriverGetVersion(int* version) {
  *version = static_cast<int>(setting("CUDA_DOUBLE_VERSION", 13000));
  return kSuccess;
}

Result cuGetErrorName(Result result, const char** name) {
  *name = result == kOutOfMemory      ? "CUDA_ERROR_OUT_OF_MEMORY"
          : result == kIllegalAddress ? "CUDA_ERROR_ILLEGAL_ADDRESS"
                                      : nullptr;
  return *name == nullptr ? kInvalidValue : kSuccess;
}

Result cuGetErrorString(Result result, const char** text) { return cuGetErrorName(result, text); }

Result cuDeviceGetCount(int* count) {
  const auto lock = enter(__func__, Needs::kStart);
  *count = static_cast<int>(setting("CUDA_DOUBLE_DEVICES", 2));
  return kSuccess;
}

Result cuDeviceGet(int* device, int number) {
  *device = 100 + number;
  return number < setting("CUDA_DOUBLE_DEVICES", 2) ? kSuccess : kInvalidDevice;
}

Result cuDeviceGetName(char* name, int size, int device) {
  std::snprintf(name, size, "Double %d", device - 100);
  return kSuccess;
}

Result cuDeviceGetAttribute(int* value, int attribute, int device) {
  const auto capability = static_cast<int>(setting("CUDA_DOUBLE_CAPABILITY", 90));
  const std::map<int, int> values{{kMultiprocessorCount, 4},
                                  {kMostSharedBytesOnRequest, most_shared_bytes()},
                                  {kComputeCapabilityMajor, capability / 10},
                                  {kComputeCapabilityMinor, capability % 10}};
  *value = values.at(attribute);
  return device >= 100 ? kSuccess : kInvalidDevice;
}

Result cuDeviceTotalMem_v2(size_t* bytes, int /*device*/) {
  *bytes = setting("CUDA_DOUBLE_MEMORY", 1 << 28);
  return kSuccess;
}

Result cuDevicePrimaryCtxRetain(Handle* context, int device) {
  const auto lock = enter(__func__, Needs::kStart);
  return create(context, &state.contexts.at(device - 100));
}

Result cuCtxPushCurrent_v2(Handle context) {
  const auto lock = enter(__func__, Needs::kStart);
  alive<char>(context);
  current_contexts.push_back(context);
  return kSuccess;
}

Result cuCtxPopCurrent_v2(Handle* /*context*/) {
  const auto lock = enter(__func__);
  current_contexts.pop_back();
  return kSuccess;
}

Result cuCtxSynchronize() {
  const auto lock = enter(__func__);
  require(!state.capturing_stream, "nothing waits for the whole device during a capture");
  for (const auto& [stream, waiting] : state.streams) finish(stream);
  has_waited = true;
  return kSuccess;
}

Result cuMemAlloc_v2(Address* address, size_t bytes) {
  const auto lock = enter(__func__);
  require_relaxed();
  if (bytes == 0) return kInvalidValue;
  if (state.allocated + bytes > static_cast<size_t>(setting("CUDA_DOUBLE_MEMORY", 1 << 28))) return kOutOfMemory;
  void* memory = std::memset(std::aligned_alloc(256, (bytes + 255) / 256 * 256), 0xcd, bytes);
  state.allocated += state.allocations[*address = std::bit_cast<Address>(memory)] = bytes;
  return kSuccess;
}

Result cuMemFree_v2(Address address) {
  const auto lock = enter(__func__);
  require(state.allocations.contains(address), "only what was allocated is freed");
  state.allocated -= state.allocations.extract(address).mapped();
  require(has_waited, "memory is freed only after its work");
  std::free(std::bit_cast<void*>(address));
  return kSuccess;
}

Result cuMemcpyHtoDAsync_v2(Address to, const void* from, size_t bytes, Handle stream) {
  const auto lock = enter(__func__);
  return queue(stream, [=] { std::memcpy(bytes_at(to, bytes), from, bytes); });
}

Result cuMemcpyDtoHAsync_v2(void* to, Address from, size_t bytes, Handle stream) {
  const auto lock = enter(__func__);
  return queue(stream, [=] { std::memcpy(to, bytes_at(from, bytes), bytes); });
}

Result cuMemcpyDtoDAsync_v2(Address to, Address from, size_t bytes, Handle stream) {
  const auto lock = enter(__func__);
  return queue(stream, [=] { std::memcpy(bytes_at(to, bytes), bytes_at(from, bytes), bytes); });
}

Result cuStreamCreate(Handle* stream, unsigned flags) {
  const auto lock = enter(__func__);
  *stream = &state.own_streams.at(double_current_device());
  return flags == kNonBlockingStream ? kSuccess : kInvalidValue;
}

Result cuThreadExchangeStreamCaptureMode(int* mode) {
  std::swap(*mode, capture_mode);
  return kSuccess;
}

Result cuStreamSynchronize(Handle stream) {
  while (state.is_held) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  const auto lock = enter(__func__);
  require_relaxed();
  require(stream != state.capturing_stream, "nothing waits for a stream that is captured");
  finish(stream);
  return state.fault;
}

Result cuStreamIsCapturing(Handle stream, int* status) {
  const auto lock = enter(__func__);
  *status = stream == state.capturing_stream ? 1 : kNotCapturing;
  return kSuccess;
}

Result cuModuleLoadData(Handle* module, const void* image) {
  if (std::strtol(static_cast<const char*>(image) + 2, nullptr, 10) > setting("CUDA_DOUBLE_VERSION", 13000) / 1000)
    return kInvalidImage;
  auto* built = new Module(static_cast<const char*>(image));
  const auto lock = enter(__func__);
  return create(module, built);
}

Result cuModuleUnload(Handle module) {
  const auto lock = enter(__func__);
  require(has_waited, "a module is unloaded only after its work");
  return destroy<Module>(module);
}

Result cuModuleGetFunction(Handle* function, Handle module, const char* name) {
  const auto lock = enter(__func__);
  *function = module;
  return alive<Module>(module).entry() == name ? kSuccess : kNotFound;
}

Result cuFuncSetAttribute(Handle function, int attribute, int value) {
  const auto lock = enter(__func__);
  if (attribute != kFunctionSharedBytes || value > most_shared_bytes()) return kInvalidValue;
  alive<Module>(function).most_shared_bytes = value;
  return kSuccess;
}

Result cuLaunchKernel(Handle function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                      unsigned block_y, unsigned block_z, unsigned shared_bytes, Handle stream, void** parameters,
                      void** extra) {
  const auto lock = enter(__func__);
  return queue(
      stream,
      work_of({function, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes, parameters, extra}));
}

Result cuEventCreate(Handle* event, unsigned /*flags*/) {
  const auto lock = enter(__func__);
  return create(event, new Event);
}

Result cuEventDestroy_v2(Handle event) {
  const auto lock = enter(__func__);
  return destroy<Event>(event);
}

Result cuEventRecord(Handle event, Handle stream) {
  const auto lock = enter(__func__);
  Event& recorded = alive<Event>(event);
  recorded.stream = stream;
  return queue(stream, [milliseconds = recorded.milliseconds = std::make_shared<double>(-1)] {
    *milliseconds =
        std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now().time_since_epoch()).count();
  });
}

Result cuEventQuery(Handle event) {
  const auto lock = enter(__func__);
  return state.fault != kSuccess || *alive<Event>(event).milliseconds >= 0 ? state.fault : kNotReady;
}

Result cuEventSynchronize(Handle event) { return cuStreamSynchronize(static_cast<Event*>(event)->stream); }

Result cuEventElapsedTime(float* milliseconds, Handle start, Handle end) {
  const auto lock = enter(__func__);
  require(*alive<Event>(start).milliseconds >= 0 && *alive<Event>(end).milliseconds >= 0, "both events are complete");
  *milliseconds = static_cast<float>(*alive<Event>(end).milliseconds - *alive<Event>(start).milliseconds);
  return kSuccess;
}

Result cuGraphCreate(Handle* graph, unsigned flags) {
  const auto lock = enter(__func__);
  return flags == 0 ? create(graph, new Graph) : kInvalidValue;
}

Result cuGraphDestroy(Handle graph) {
  const auto lock = enter(__func__);
  return destroy<Graph>(graph);
}

Result cuGraphAddKernelNode_v2(Handle* node, Handle graph, const Handle* earlier, size_t count,
                               const KernelNode* parameters) {
  const auto lock = enter(__func__);
  std::deque<Work>& nodes = alive<Graph>(graph).nodes;
  require(nodes.empty() ? count == 0 : count == 1 && *earlier == &nodes.back(), "nodes that share memory are ordered");
  *node = &nodes.emplace_back(work_of(*parameters));
  return kSuccess;
}

Result cuGraphInstantiateWithFlags(Handle* instance, Handle graph, unsigned long long /*flags*/) {
  const auto lock = enter(__func__);
  const Graph& source = alive<Graph>(graph);
  return create(instance, new Instance{&source, {source.nodes.begin(), source.nodes.end()}});
}

Result cuGraphExecDestroy(Handle instance) {
  const auto lock = enter(__func__);
  return destroy<Instance>(instance);
}

Result cuGraphExecKernelNodeSetParams_v2(Handle instance, Handle node, const KernelNode* parameters) {
  const auto lock = enter(__func__);
  auto& [source, nodes] = alive<Instance>(instance);
  const std::deque<Work>& originals = alive<Graph>(const_cast<Graph*>(source)).nodes;
  const auto found =
      std::ranges::find(originals, node, [](const Work& work) { return static_cast<const void*>(&work); });
  nodes.at(found - originals.begin()) = work_of(*parameters);
  return kSuccess;
}

Result cuGraphLaunch(Handle instance, Handle stream) {
  const auto lock = enter(__func__);
  require(stream != state.capturing_stream, "no graph is launched into a capture");
  for (const Work& work : alive<Instance>(instance).nodes) queue(stream, work);
  return kSuccess;
}
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
