#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "kernel/dot_instruction.h"

namespace steppe::kernel {

enum class Isa : std::uint8_t { kSse2, kAvx2, kAvx512 };

constexpr std::string_view name_of(Isa isa) {
  return std::to_array<std::string_view>({"sse2", "avx2", "avx512"}).at(static_cast<size_t>(isa));
}

constexpr int vector_bytes_of(Isa isa) { return static_cast<int>(16U << static_cast<unsigned>(isa)); }

// What the planner plans for. Vectors wider than the instruction set's still work: code generation splits them.
struct CpuTarget {
  std::string processor;
  bool is_intel = false;
  Isa isa = Isa::kSse2;  // the cap on generated instructions
  int vector_bytes = 16;
  int vector_registers = 16;
  bool mask_registers = false;
  DotSet dots = 0;  // that are worth planning for
  // Per cycle and core, at the full vector width. Zen 4 splits each 512-bit operation in two, so it has 1 and 1.
  double multiply_adds_per_cycle = 2;
  double loads_per_cycle = 2;
  std::int64_t l1_bytes = 32 << 10;
  int l1_ways = 8;
  std::int64_t l2_bytes = 512 << 10;
  std::int64_t l3_bytes = 8 << 20;
  int l3_caches = 1;  // each for some of the cores
  int threads = 1;

  // A larger cache is shared by so many cores that one program cannot count on it.
  std::int64_t own_l3_bytes() const { return std::min<std::int64_t>(l3_bytes, 32 << 20); }
  // Linux spreads threads over the caches.
  int l3_caches_in_use() const { return std::min(l3_caches, threads); }
};

}  // namespace steppe::kernel
