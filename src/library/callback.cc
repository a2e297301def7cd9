#include "library/callback.h"

#include <atomic>
#include <mutex>
#include <random>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/error.h"

namespace steppe::library {
namespace {

struct Registry {
  // A random start, so that a program saved by another process names none of this one's callbacks.
  std::atomic<int64_t> next_id = std::invoke([] {
    std::random_device entropy;
    return std::uniform_int_distribution<int64_t>(0, INT64_MAX / 2)(entropy);
  });
  std::mutex mutex;
  std::unordered_map<int64_t, std::weak_ptr<const Callback>> callbacks;
};

// Never destroyed: programs may be released while the process exits.
Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

template <typename Byte, typename Pointer>
std::vector<std::span<Byte>> with_sizes(std::span<Pointer> buffers, const std::vector<TensorType>& types) {
  std::vector<std::span<Byte>> spans;
  spans.reserve(types.size());
  for (size_t i = 0; i < types.size(); ++i) spans.emplace_back(static_cast<Byte*>(buffers[i]), types[i].byte_size());
  return spans;
}

}  // namespace

Callback::Callback(HostFunction function) : id_(registry().next_id++), function_(std::move(function)) {}

Callback::~Callback() {
  const std::scoped_lock lock(registry().mutex);
  registry().callbacks.erase(id_);
}

std::shared_ptr<const Callback> Callback::create(HostFunction function) {
  std::shared_ptr<const Callback> callback(new Callback(std::move(function)));
  const std::scoped_lock lock(registry().mutex);
  registry().callbacks.emplace(callback->id(), callback);
  return callback;
}

std::shared_ptr<const Callback> Callback::find(int64_t id) {
  const std::scoped_lock lock(registry().mutex);
  const auto found = registry().callbacks.find(id);
  return found == registry().callbacks.end() ? nullptr : found->second.lock();
}

RoutineFunction prepare_callback(const Routine& routine, int /*threads*/) {
  const int64_t id = routine.parameters.at(0);
  std::shared_ptr<const Callback> callback = Callback::find(id);
  if (!callback) {
    throw InputError(fmt::format(
        "the program calls the Python callback {}, which does not exist: a callback lasts only as long as the JAX "
        "function that was lowered with it, in that process",
        id));
  }
  return
      [callback = std::move(callback), routine](std::span<const void* const> operands, std::span<void* const> results) {
        callback->function()(with_sizes<const std::byte>(operands, routine.operands),
                             with_sizes<std::byte>(results, routine.results));
      };
}

}  // namespace steppe::library
