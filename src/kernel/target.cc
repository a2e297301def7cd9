#include "kernel/target.h"

#include <cpuid.h>

#include <algorithm>
#include <array>
#include <cstring>

namespace steppe::kernel {
namespace {

struct Registers {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
};

// All zero for a leaf that the processor lacks.
Registers cpuid(unsigned leaf, unsigned subleaf = 0) {
  Registers result;
  __get_cpuid_count(leaf, subleaf, &result.eax, &result.ebx, &result.ecx, &result.edx);
  return result;
}

bool has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }
unsigned field(unsigned bits, unsigned first, unsigned count) { return (bits >> first) & ((1U << count) - 1); }

// The register files that the operating system saves.
unsigned saved_state() {
  unsigned low = 0;
  asm volatile("xgetbv" : "=a"(low) : "c"(0) : "edx");
  return low;
}

// kAvx2 and kAvx512 are the x86-64-v3 and x86-64-v4 levels.
Isa detect_isa() {
  constexpr unsigned kAvxState = 0x06;
  constexpr unsigned kAvx512State = 0xe6;
  constexpr unsigned kBasic = bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C | bit_MOVBE | bit_POPCNT;
  constexpr unsigned kAvx512 = bit_AVX512F | bit_AVX512BW | bit_AVX512CD | bit_AVX512DQ | bit_AVX512VL;
  const unsigned extended = cpuid(7).ebx;
  if (!has_all(cpuid(1).ecx, kBasic) || !has_all(extended, bit_AVX2 | bit_BMI | bit_BMI2) ||
      !has_all(cpuid(0x80000001).ecx, bit_LZCNT) || !has_all(saved_state(), kAvxState)) {
    return Isa::kSse2;
  }
  return has_all(extended, kAvx512) && has_all(saved_state(), kAvx512State) ? Isa::kAvx512 : Isa::kAvx2;
}

DotSet detect_avx512_dots() {
  constexpr unsigned kTilesOfBfloat16AndBytes = (1U << 22U) | (1U << 24U) | (1U << 25U);
  constexpr unsigned kTileState = 0x60000;
  DotSet dots = 0;
  if (has_all(cpuid(7, 1).eax, bit_AVX512BF16)) dots |= bit_of(Dot::kVdpbf16ps);
  if (has_all(cpuid(7).ecx, bit_AVX512VNNI)) dots |= bit_of(Dot::kVpdpbusd) | bit_of(Dot::kVpdpwssd);
  if (has_all(cpuid(7).edx, kTilesOfBfloat16AndBytes) && has_all(saved_state(), kTileState)) dots |= kMatrixDots;
  return dots;
}

std::string brand() {
  const std::array<Registers, 3> leaves{cpuid(0x80000002), cpuid(0x80000003), cpuid(0x80000004)};
  std::array<char, sizeof leaves + 1> text{};
  std::memcpy(text.data(), leaves.data(), sizeof leaves);
  const std::string padded = text.data();
  const size_t first = padded.find_first_not_of(' ');
  return first == std::string::npos ? "x86-64" : padded.substr(first, padded.find_last_not_of(' ') + 1 - first);
}

// Intel and AMD describe caches in one format, at different leaves. The defaults stay where a hypervisor hides both.
void read_caches(CpuTarget& target) {
  constexpr unsigned kMostCaches = 8;
  constexpr unsigned kInstructionCache = 2;
  const unsigned leaf = field(cpuid(4).eax, 0, 5) != 0 ? 4 : 0x8000001d;
  for (unsigned i = 0; i < kMostCaches; ++i) {
    const Registers cache = cpuid(leaf, i);
    const unsigned kind = field(cache.eax, 0, 5);
    if (kind == 0) break;
    if (kind == kInstructionCache) continue;
    const unsigned level = field(cache.eax, 5, 3);
    const std::int64_t ways = field(cache.ebx, 22, 10) + 1;
    const std::int64_t bytes = ways * (field(cache.ebx, 12, 10) + 1) * (field(cache.ebx, 0, 12) + 1) * (cache.ecx + 1);
    if (level == 1) {
      target.l1_bytes = bytes;
      target.l1_ways = static_cast<int>(ways);
    }
    if (level == 2) target.l2_bytes = bytes;
    if (level == 3) target.l3_bytes = bytes;
  }
}

// What each core has for vectors.
struct Units {
  int bytes = 64;  // a wider operation takes several turns
  int wide_multipliers = 2;
  bool separate_adders = false;
};

Units detect_units() {
  const unsigned signature = cpuid(1).eax;
  const unsigned family = field(signature, 8, 4) + field(signature, 20, 8);
  const unsigned model = (field(signature, 16, 4) << 4U) | field(signature, 4, 4);
  constexpr unsigned kIntelCore = 6;
  constexpr unsigned kZen1And2 = 0x17;
  constexpr unsigned kZen5 = 0x1a;
  if (family == kIntelCore) {
    // Cannon Lake, Ice Lake, Tiger Lake and Rocket Lake clients have one 512-bit multiplier.
    constexpr std::array kClients{0x66U, 0x7dU, 0x7eU, 0x8cU, 0x8dU, 0xa7U};
    return {.wide_multipliers = std::ranges::count(kClients, model) != 0 ? 1 : 2};
  }
  if (family < kZen1And2) return {.bytes = 16};
  if (family == kZen1And2 && model < 0x30) return {.bytes = 16, .separate_adders = true};
  const bool is_mobile_zen5 = family == kZen5 && ((model >= 0x20 && model < 0x40) || (model >= 0x60 && model < 0x80));
  return {.bytes = family < kZen5 || is_mobile_zen5 ? 32 : 64, .separate_adders = true};
}

CpuTarget detect_processor() {
  CpuTarget target{.processor = brand(), .is_intel = cpuid(0).ebx == signature_INTEL_ebx};
  read_caches(target);
  return target;
}

}  // namespace

std::string_view name_of(Isa isa) {
  constexpr std::array<std::string_view, 3> kNames{"sse2", "avx2", "avx512"};
  return kNames.at(static_cast<size_t>(isa));
}

Isa host_isa() {
  static const Isa kIsa = detect_isa();
  return kIsa;
}

DotSet host_dots(Isa isa) {
  static const DotSet kWithAvx512 = host_isa() == Isa::kAvx512 ? detect_avx512_dots() : 0;
  return bit_of(Dot::kVpmaddwd) | (isa == Isa::kAvx512 ? kWithAvx512 : 0);
}

CpuTarget host_target(Isa cap, int threads) {
  // Asked once, since each cpuid leaves a virtual machine.
  static const CpuTarget kProcessor = detect_processor();
  static const Units kUnits = detect_units();

  CpuTarget target = kProcessor;
  target.isa = std::min(cap, host_isa());
  target.threads = threads;
  target.vector_bytes = static_cast<int>(16U << static_cast<unsigned>(target.isa));
  target.mask_registers = target.isa == Isa::kAvx512;
  target.dots = host_dots(target.isa);
  // Taken on Zen only, the one family where it was measured.
  if (!kUnits.separate_adders) target.dots &= ~bit_of(Dot::kVdpbf16ps);
  target.vector_registers = target.isa == Isa::kAvx512 ? 32 : 16;
  const double turns = std::max(1, target.vector_bytes / kUnits.bytes);
  target.loads_per_cycle = 2 / turns;
  target.multiply_adds_per_cycle = (target.isa == Isa::kAvx512 ? kUnits.wide_multipliers : 2) / turns;
  if (target.isa == Isa::kSse2 && !kUnits.separate_adders) target.multiply_adds_per_cycle /= 2;
  return target;
}

}  // namespace steppe::kernel
