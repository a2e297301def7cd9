#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>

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
  bool pair_products = false;    // of bfloat16, at the rate of float32 multiply-adds
  bool matrix_products = false;  // of bfloat16, on a unit with eight matrix registers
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
// Whether it has AVX-512's bfloat16 dot instruction.
bool host_has_pair_products();
// Whether it has AMX for bfloat16, and Linux supports it. A process must still ask before it uses the registers.
bool host_has_matrix_products();

// This machine, using no more than `cap`.
CpuTarget host_target(Isa cap, int threads);

}  // namespace steppe::kernel
