#include "compiler/environment.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "base/setting.h"
#include "base/text.h"
#include "kernel/host.h"
#include "runtime/gpu/device.h"
#include "runtime/thread_pool.h"
#include "steppe/error.h"

namespace steppe::compiler {
namespace {

constexpr int kMaxThreads = 1024;

int thread_count(std::optional<int> offered) {
  const std::string text = setting("STEPPE_THREADS");
  const int most = std::clamp(offered.value_or(kMaxThreads), 1, kMaxThreads);
  if (text.empty()) return offered ? most : runtime::available_processors();
  int threads = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, threads).ptr == end && threads >= 1 && threads <= kMaxThreads) {
    return std::min(threads, most);
  }
  throw InputError(fmt::format("STEPPE_THREADS is {}, expected a whole number from 1 to {}", quote(text), kMaxThreads));
}

}  // namespace

kernel::CpuTarget target_from_environment(std::optional<int> offered_threads) {
  return kernel::host_target(kernel::allowed_isa(), thread_count(offered_threads));
}

std::optional<double> tuning_seconds(std::optional<double> asked) {
  constexpr double kOneDay = 86400;
  const std::string text = asked ? fmt::format("{}", *asked) : setting("STEPPE_TUNE");
  if (text.empty()) return std::nullopt;
  double seconds = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, seconds);
  if (error == std::errc() && stop == end && seconds >= 0 && seconds <= kOneDay) return seconds;
  throw InputError(fmt::format("{} is {}, expected a number of seconds from 0 to {}", asked ? "tune" : "STEPPE_TUNE",
                               asked ? text : quote(text), kOneDay));
}

bool allows_transforms(std::string_view algorithms) {
  const std::string name = algorithms.empty() ? setting("STEPPE_ALGORITHMS") : std::string(algorithms);
  if (name.empty() || name == "fastest" || name == "direct") return name == "fastest";
  throw InputError(fmt::format("{} is {}, expected 'fastest' or 'direct'",
                               algorithms.empty() ? "STEPPE_ALGORITHMS" : "algorithms", quote(name)));
}

bool simulates_cores() {
  const std::string text = setting("STEPPE_PROFILE");
  if (text.empty() || text == "measured" || text == "simulated") return text == "simulated";
  throw InputError(fmt::format("STEPPE_PROFILE is {}, expected 'measured' or 'simulated'", quote(text)));
}

std::string device_name(std::string_view device) {
  std::string name = device.empty() ? setting("STEPPE_DEVICE") : std::string(device);
  if (name.empty() || name == "cpu") return "cpu";
  if (runtime::gpu::Device::is_name(name)) return name;
  throw InputError(fmt::format("{} is {}, expected 'cpu', 'cuda' or 'opencl', or one of several GPUs, as in 'cuda:1'",
                               device.empty() ? "STEPPE_DEVICE" : "the device", quote(name)));
}

}  // namespace steppe::compiler
