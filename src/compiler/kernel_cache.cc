#include "compiler/kernel_cache.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "base/jobs.h"
#include "base/log.h"
#include "base/setting.h"
#include "codegen/cpu/loader.h"
#include "compiler/disk_cache.h"
#include "compiler/memory_cache.h"
#include "runtime/thread_pool.h"

namespace steppe::compiler {
namespace {

std::filesystem::path path_setting(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

// Empty if there is none. The XDG specification has relative paths ignored.
std::filesystem::path cache_root() {
  if (auto chosen = path_setting("STEPPE_CACHE_DIR"); !chosen.empty()) return chosen;
  if (const auto caches = path_setting("XDG_CACHE_HOME"); caches.is_absolute()) return caches / "steppe";
  const auto home = path_setting("HOME");
  return home.is_absolute() ? home / ".cache" / "steppe" : "";
}

std::shared_ptr<const DiskCache> disk_from_environment() {
  const std::filesystem::path root = cache_root();
  if (root.empty()) {
    log(LogLevel::kInfo, "kernel cache: none on disk, as STEPPE_CACHE_DIR, XDG_CACHE_HOME and HOME name no folder");
    return nullptr;
  }
  if (codegen::build_id().empty()) {
    log(LogLevel::kInfo, "kernel cache: none on disk, as this program was linked without --build-id");
    return nullptr;
  }
  return std::make_shared<const DiskCache>(root);
}

}  // namespace

KernelCache cache_from_environment() {
  if (setting("STEPPE_CACHE_DIR") == "off") return {};
  // Never destroyed: another thread may be compiling while the process exits.
  static const auto& memory = *new std::shared_ptr(std::make_shared<MemoryCache>());
  return {memory, disk_from_environment()};
}

GeneratedCode generate_code(std::span<const kernel::Function> functions, const kernel::CpuTarget& target,
                            const KernelCache& cache) {
  struct Miss {
    size_t function;
    codegen::Fingerprint key;
  };
  GeneratedCode generated{.functions = std::vector<runtime::LoadedFunction>(functions.size()),
                          .spills = std::vector<Spills>(functions.size()),
                          .images = std::vector<ImageSource>(functions.size())};
  const auto take = [&](size_t function, const codegen::NativeCode& code) {
    generated.functions[function] = {code.entry, code.owner};
    generated.spills[function] = code.spills;
    generated.images[function] = code.image;
  };
  std::vector<Miss> misses;
  for (size_t i = 0; i < functions.size(); ++i) {
    const codegen::Fingerprint key = codegen::fingerprint(functions[i], target.isa);
    if (const auto code = cache.memory ? cache.memory->find(key) : std::nullopt) {
      take(i, *code);
    } else {
      misses.push_back({i, key});
    }
  }
  // The longest go first, so that the threads end together.
  std::ranges::sort(misses, std::greater(), [&](const Miss& miss) { return functions[miss.function].code.size(); });

  Jobs jobs(misses.size());
  std::atomic<int> compiled = 0;
  runtime::run_on_threads(std::clamp(static_cast<int>(misses.size()), 1, target.threads), [&](int /*worker*/) {
    jobs.drain([&](size_t i) {
      const auto& [function, key] = misses[i];
      std::optional<std::string> image = cache.disk ? cache.disk->load(key) : std::nullopt;
      if (!image) {
        image = codegen::compile_image(functions[function], target.isa);
        ++compiled;
        if (cache.disk) cache.disk->store(key, *image);
      }
      const codegen::NativeCode code = codegen::load_image(*image);
      if (cache.memory) cache.memory->add(key, code);
      take(function, code);
    });
  });
  generated.cached = static_cast<int>(functions.size()) - compiled;
  return generated;
}

}  // namespace steppe::compiler
