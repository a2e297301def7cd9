// The instructions that add several products of narrow numbers to each lane of a sum. A new one takes a row here, and
// its spelling in `codegen/cpu/dots.cc` or `codegen/gpu/dialect.cc`. Their times count in fused multiply-adds, which
// serve whatever no row takes.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "steppe/types.h"

namespace steppe::kernel {

// The rows of the table.
enum class Dot : std::uint8_t {
  kVdpbf16ps,
  kVpdpbusd,
  kVpdpwssd,
  kVpmaddwd,
  kTdpbf16ps,
  kTdpbssd,
  kTdpbusd,
  kTdpbsud,
  kTdpbuud,
  kMmaFloat16,
  kMmaBFloat16,
  kMmaTf32,
  kMmaInt8,
};

enum class DotUnit : std::uint8_t { kVectors, kMatrixRegisters, kTensorCores };

// Whole numbers wrap and never saturate. Subnormal floats may be flushed.
struct DotInstruction {
  std::string_view name;
  ElementType left;
  ElementType right;
  ElementType sum;
  int terms;                 // for each lane. Together they fill a 32-bit word.
  std::string_view feature;  // of an x86 processor, as LLVM names it
  DotUnit unit = DotUnit::kVectors;
  double time = 1;      // in float32 multiply-adds of as many lanes
  int temporaries = 0;  // vector registers
};

inline constexpr auto kDotInstructions = [] {
  using enum ElementType;
  using enum DotUnit;
  // 256 lanes in a cycle, where two vector units have 32.
  constexpr double kMatrixTime = 32.0 / 256;
  return std::to_array<DotInstruction>({
      {"vdpbf16ps", kBFloat16, kBFloat16, kFloat32, 2, "avx512bf16"},
      {"vpdpbusd", kUInt8, kInt8, kInt32, 4, "avx512vnni"},
      {"vpdpwssd", kInt16, kInt16, kInt32, 2, "avx512vnni"},
      {"vpmaddwd", kInt16, kInt16, kInt32, 2, "sse2", kVectors, 1.25, 1},  // and an addition
      {"tdpbf16ps", kBFloat16, kBFloat16, kFloat32, 2, "amx-bf16", kMatrixRegisters, kMatrixTime},
      {"tdpbssd", kInt8, kInt8, kInt32, 4, "amx-int8", kMatrixRegisters, kMatrixTime},
      {"tdpbusd", kUInt8, kInt8, kInt32, 4, "amx-int8", kMatrixRegisters, kMatrixTime},
      {"tdpbsud", kInt8, kUInt8, kInt32, 4, "amx-int8", kMatrixRegisters, kMatrixTime},
      {"tdpbuud", kUInt8, kUInt8, kInt32, 4, "amx-int8", kMatrixRegisters, kMatrixTime},
      {"mma.f16", kFloat16, kFloat16, kFloat32, 2, "", kTensorCores},
      {"mma.bf16", kBFloat16, kBFloat16, kFloat32, 2, "", kTensorCores},
      {"mma.tf32", kFloat32, kFloat32, kFloat32, 1, "", kTensorCores},  // only where a program allows it
      {"mma.s8", kInt8, kInt8, kInt32, 4, "", kTensorCores},
  });
}();

constexpr const DotInstruction& row_of(Dot dot) { return kDotInstructions.at(static_cast<size_t>(dot)); }

// A bit for each row.
using DotSet = std::uint32_t;

constexpr DotSet bit_of(Dot dot) { return DotSet{1} << static_cast<unsigned>(dot); }

template <typename Test>
constexpr DotSet dots_where(Test test) {
  DotSet set = 0;
  for (size_t i = 0; i < kDotInstructions.size(); ++i)
    set |= test(kDotInstructions.at(i)) ? bit_of(static_cast<Dot>(i)) : 0;
  return set;
}

constexpr DotSet dots_in(DotUnit unit) {
  return dots_where([&](const DotInstruction& row) { return row.unit == unit; });
}

constexpr DotSet kMatrixDots = dots_in(DotUnit::kMatrixRegisters);
constexpr DotSet kVectorDots = dots_in(DotUnit::kVectors);

// Those that take operands of just these types.
constexpr DotSet dots_of(ElementType left, ElementType right) {
  return dots_where([&](const DotInstruction& row) { return row.left == left && row.right == right; });
}

inline std::vector<Dot> list_of(DotSet set) {
  std::vector<Dot> dots;
  for (size_t i = 0; i < kDotInstructions.size(); ++i) {
    if ((set & bit_of(static_cast<Dot>(i))) != 0) dots.push_back(static_cast<Dot>(i));
  }
  return dots;
}

}  // namespace steppe::kernel
