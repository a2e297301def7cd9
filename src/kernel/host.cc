#include "kernel/host.h"

#include <fmt/format.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/TargetParser/Host.h>

#include <bit>
#include <fstream>
#include <set>
#include <thread>

#include "base/setting.h"
#include "base/text.h"
#include "steppe/error.h"

namespace steppe::kernel {
namespace {

// Of features that the operating system supports too.
bool has_all(std::initializer_list<std::string_view> features) {
  static const llvm::StringMap<bool> kFeatures = llvm::sys::getHostCPUFeatures();
  return std::ranges::all_of(features, [](std::string_view feature) { return kFeatures.lookup(feature); });
}

// The defaults stay where a hypervisor hides the caches.
void read_caches(CpuTarget& target) {
  for (int index = 0;; ++index) {
    const auto entry = [&](std::string_view name) {
      return std::ifstream(fmt::format("/sys/devices/system/cpu/cpu0/cache/index{}/{}", index, name));
    };
    int level = 0;
    std::int64_t kib = 0;
    std::string type;
    if (!(entry("level") >> level && entry("size") >> kib && entry("type") >> type)) return;
    if (level == 1 && type == "Data") {
      target.l1_bytes = kib << 10U;
      entry("ways_of_associativity") >> target.l1_ways;
    }
    if (level == 2) target.l2_bytes = kib << 10U;
    if (level != 3) continue;
    target.l3_bytes = kib << 10U;
    std::ifstream map = entry("shared_cpu_map");
    int sharers = 0;
    for (unsigned word = 0; map >> std::hex >> word; map.ignore()) sharers += std::popcount(word);
    target.l3_caches = std::max(1, static_cast<int>(std::thread::hardware_concurrency()) / std::max(1, sharers));
  }
}

CpuTarget describe_processor() {
  __builtin_cpu_init();
  CpuTarget target{.processor = llvm::sys::getHostCPUName().str(), .is_intel = __builtin_cpu_is("intel") != 0};
  read_caches(target);
  return target;
}

// How many multiply-adds a core starts in a cycle. Some split a wide vector in two, or have one unit for it.
double multiply_adds_per_cycle(const CpuTarget& target, bool splits_vectors) {
  const std::set<std::string_view> clients{"cannonlake", "icelake-client", "tigerlake", "rocketlake"};
  const bool has_one_unit = target.isa == Isa::kAvx512 && clients.contains(target.processor);
  // Without the fused instruction, the sum takes a multiplier too, except on Zen.
  const bool adds_in_multipliers = target.isa == Isa::kSse2 && !target.processor.starts_with("znver");
  return splits_vectors || has_one_unit || adds_in_multipliers ? 1 : 2;
}

}  // namespace

// kAvx2 and kAvx512 are the x86-64-v3 and x86-64-v4 levels.
Isa host_isa() {
  static const Isa kIsa = !has_all({"avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "popcnt"}) ? Isa::kSse2
                          : has_all({"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"})       ? Isa::kAvx512
                                                                                                       : Isa::kAvx2;
  return kIsa;
}

Isa allowed_isa() {
  const std::string text = setting("STEPPE_ISA");
  if (text.empty()) return host_isa();
  for (Isa isa : {Isa::kSse2, Isa::kAvx2, Isa::kAvx512}) {
    if (text == name_of(isa)) return std::min(isa, host_isa());
  }
  throw InputError(fmt::format("STEPPE_ISA is {}, expected sse2, avx2 or avx512", quote(text)));
}

DotSet host_dots(Isa isa) {
  static const DotSet kWithAvx512 =
      host_isa() == Isa::kAvx512 ? dots_where([](const DotInstruction& row) { return has_all({row.feature}); }) : 0;
  return bit_of(Dot::kVpmaddwd) | (isa == Isa::kAvx512 ? kWithAvx512 : 0);
}

CpuTarget host_target(Isa cap, int threads) {
  static const CpuTarget kProcessor = describe_processor();
  CpuTarget target = kProcessor;
  target.isa = std::min(cap, host_isa());
  target.threads = threads;
  target.vector_bytes = vector_bytes_of(target.isa);
  target.mask_registers = target.isa == Isa::kAvx512;
  target.vector_registers = target.isa == Isa::kAvx512 ? 32 : 16;
  target.dots = host_dots(target.isa);
  // Taken on Zen only, the one family where it was measured.
  if (target.is_intel) target.dots &= ~bit_of(Dot::kVdpbf16ps);
  const int unit_bytes = target.processor == "znver4" ? 32 : target.processor == "znver1" ? 16 : 64;
  target.loads_per_cycle = target.vector_bytes > unit_bytes ? 1 : 2;
  target.multiply_adds_per_cycle = multiply_adds_per_cycle(target, target.vector_bytes > unit_bytes);
  return target;
}

}  // namespace steppe::kernel
