#include "compiler/gpu_link.h"

#include <algorithm>
#include <bit>
#include <charconv>

#include "base/log.h"
#include "codegen/gpu/source.h"
#include "codegen/gpu/vendor_compilers.h"
#include "compiler/disk_cache.h"
#include "compiler/memory_cache.h"
#include "library/library.h"
#include "runtime/gpu/executable.h"
#include "runtime/thread_pool.h"

namespace steppe::compiler {
namespace {

using codegen::gpu::MachineCode;
using runtime::gpu::Device;
using runtime::gpu::Kernel;

// What a loaded kernel is taken to hold, besides its code.
constexpr size_t kKernelBytes = 16 << 10;

std::string encode(const MachineCode& code) { return fmt::format("{}\n{}", code.spilled_registers, code.bytes); }

MachineCode decode(const std::string& entry) {
  MachineCode code{entry.substr(entry.find('\n') + 1)};
  std::from_chars(entry.data(), entry.data() + entry.size(), code.spilled_registers);
  return code;
}

class KernelMaker {
 public:
  KernelMaker(const kernel::GpuTarget& target, Device* device, const KernelCache& cache)
      : target_(target), device_(device), cache_(cache) {
    const bool is_cuda = target.dialect == kernel::Dialect::kCuda;
    compiler_ = is_cuda             ? codegen::gpu::nvrtc_version()
                : device == nullptr ? "ocloc"
                                    : device->driver().facts().driver_version;
    compiler_ += fmt::format("\n{}\n{}\n{}\n", codegen::build_id(), target.name, is_cuda ? "" : target.processor);
  }

  // Its owner is the kernel, unless the GPU is absent.
  codegen::NativeCode make(const kernel::Function& function) {
    const std::string source = codegen::gpu::source_of(function, target_);
    log(LogLevel::kDebug, "kernel for {}:\n{}", target_.name, source);
    const codegen::Fingerprint key = codegen::fingerprint(compiler_ + source);
    const codegen::Fingerprint loaded_key =
        codegen::fingerprint((device_ == nullptr ? "" : device_->name()) + compiler_ + source);
    if (auto known = cache_.memory ? cache_.memory->find(loaded_key) : std::nullopt) return *std::move(known);

    const runtime::gpu::Entry entry{codegen::gpu::entry_name(function), function.threads};
    // Nothing tells one ocloc from another, so its verdicts are not kept.
    const DiskCache* disk =
        device_ == nullptr && target_.dialect == kernel::Dialect::kOpenCl ? nullptr : cache_.disk.get();
    const std::optional<std::string> stored = disk == nullptr ? std::nullopt : disk->load(key);
    std::shared_ptr<const Kernel> kernel;
    MachineCode code;
    if (stored) {
      code = decode(*stored);
    } else if (target_.dialect == kernel::Dialect::kCuda) {
      code = codegen::gpu::compile_with_nvrtc(source, target_);
    } else if (device_ == nullptr) {
      code = codegen::gpu::compile_with_ocloc(source, target_);
    } else {
      kernel = device_->driver().compile(source, entry);
      code = {disk == nullptr ? "" : kernel->machine_code(), kernel->spilled_registers()};
    }
    compiled += stored ? 0 : 1;
    if (!stored && disk != nullptr) disk->store(key, encode(code));
    if (!kernel && device_ != nullptr) kernel = device_->driver().load(code.bytes, entry);
    codegen::NativeCode made{.owner = std::move(kernel),
                             .bytes = code.bytes.size() + kKernelBytes,
                             .spills = {static_cast<std::uint32_t>(code.spilled_registers)}};
    if (cache_.memory) cache_.memory->add(loaded_key, made);
    return made;
  }

  std::atomic<int> compiled = 0;

 private:
  const kernel::GpuTarget& target_;
  Device* device_;
  const KernelCache& cache_;
  std::string compiler_;
};

struct Kernels {
  std::vector<std::shared_ptr<const Kernel>> loaded;
  std::vector<Spills> spills;
  int cached = 0;
};

Kernels make_kernels(std::span<const kernel::Function> functions, const Settings& settings, const KernelCache& cache) {
  KernelMaker maker(*settings.gpu, settings.device, cache);
  Kernels kernels{std::vector<std::shared_ptr<const Kernel>>(functions.size()), std::vector<Spills>(functions.size())};
  std::atomic<size_t> next = 0;
  runtime::run_on_threads(std::clamp(static_cast<int>(functions.size()), 1, settings.target.threads),
                          [&](int /*worker*/) {
                            for (size_t i = next++; i < functions.size(); i = next++) {
                              const codegen::NativeCode code = maker.make(functions[i]);
                              kernels.loaded[i] = std::static_pointer_cast<const Kernel>(code.owner);
                              kernels.spills[i] = code.spills;
                            }
                          });
  kernels.cached = static_cast<int>(functions.size()) - maker.compiled;
  return kernels;
}

}  // namespace

kernel::GpuTarget target_of(const Device& device) {
  const runtime::gpu::DeviceFacts& facts = device.driver().facts();
  kernel::GpuTarget target = kernel::portable_target();
  target.cores = facts.compute_units;
  if (facts.cuda_capability != 0) {
    target = kernel::cuda_target(facts.cuda_capability);
    target.memory_bytes_per_cycle *= static_cast<double>(facts.compute_units) / target.cores;
    target.cores = facts.compute_units;
  } else if (facts.is_intel_gpu) {
    // OpenCL counts vector engines, of which a core has 8 in the Max series and 16 in the Arc A series.
    const bool is_max = facts.processor.find("Max") != std::string::npos;
    target = *kernel::known_gpu_target(is_max ? "intel-pvc" : "intel-dg2");
    target.cores = std::max(1, facts.compute_units / (is_max ? 8 : 16));
    target.float64_rate = is_max ? target.float64_rate : 4;
  }
  target.processor = facts.processor;
  target.is_processor = facts.is_processor;
  if (!facts.has_float64) target.float64_rate = 0;
  target.block_threads =
      std::min(target.block_threads, static_cast<int>(std::bit_floor(static_cast<unsigned>(facts.block_threads))));
  target.block_shared_bytes = static_cast<int>(std::min<int64_t>(target.block_shared_bytes, facts.block_shared_bytes));
  if (target.block_threads < kernel::kTileThreads) {
    throw InputError(fmt::format("{} runs only {} threads in a block, but Steppe needs {}", facts.processor,
                                 facts.block_threads, kernel::kTileThreads));
  }
  return target;
}

std::string describe(const kernel::GpuTarget& target) {
  return fmt::format("{}, {}, {} core{}", target.processor, target.name, target.cores, target.cores == 1 ? "" : "s");
}

Linked link_for_gpu(const schedule::Schedule& schedule, const Settings& settings, const KernelCache& cache) {
  if (settings.device == nullptr) {
    if (!settings.gpu->has_subgroup_ops)
      return {.executable = runtime::Executable(schedule.list), .why_no_spills = "no vendor is named"};
    try {
      Kernels kernels = make_kernels(schedule.functions, settings, cache);
      return {runtime::Executable(schedule.list), std::move(kernels.spills), kernels.cached};
    } catch (const InputError& error) {
      return {.executable = runtime::Executable(schedule.list), .why_no_spills = error.what()};
    }
  }
  Kernels kernels = make_kernels(schedule.functions, settings, cache);
  std::vector<RoutineFunction> routines;
  for (const Routine& routine : schedule.list.routines) {
    log(LogLevel::kInfo, "the routine {} runs on the host, and not on '{}'", routine.name, settings.device->name());
    routines.push_back(library::prepare(routine, settings.target.threads));
  }
  Linked linked{runtime::Executable(std::make_shared<const runtime::gpu::Executable>(
                    *settings.device, schedule.list, std::move(kernels.loaded), std::move(routines))),
                std::move(kernels.spills), kernels.cached};
  if (!settings.gpu->has_subgroup_ops) {
    linked.spills.clear();
    linked.why_no_spills = "its driver does not report them";
  }
  return linked;
}

}  // namespace steppe::compiler
