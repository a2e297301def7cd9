#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>

#include "kernel/dot_instruction.h"

namespace steppe::kernel {

enum class Isa : std::uint8_t { kSse2, kAvx2, kAvx512 };

std::string_view name_of(Isa isa);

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
  int threads = 1;

  // A larger cache is shared by so many cores that one program cannot count on it.
  std::int64_t own_l3_bytes() const { return std::min<std::int64_t>(l3_bytes, 32 << 20); }
};

// The best level that this processor and its operating system support.
Isa host_isa();
// Those that it has at a level. A process must still ask Linux before it uses matrix registers.
DotSet host_dots(Isa isa);

// This machine, using no more than `cap`.
CpuTarget host_target(Isa cap, int threads);

}  // namespace steppe::kernel
