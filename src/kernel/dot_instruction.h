// The instructions that add several products of narrow numbers to each lane of a sum. A new one takes a row here, a bit
// in `host_dots`, and its spelling in `codegen/cpu/dots.cc`.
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
};

// Whole numbers wrap and never saturate. Subnormal floats may be flushed.
struct DotInstruction {
  std::string_view name;
  ElementType left;
  ElementType right;
  ElementType sum;
  int terms;  // for each lane. Together they fill a 32-bit word.
  bool in_matrices = false;
  double time = 1;      // in float32 multiply-adds of as many lanes
  int temporaries = 0;  // vector registers
};

inline constexpr auto kDotInstructions = [] {
  using enum ElementType;
  // 256 lanes in a cycle, where two vector units have 32.
  constexpr double kMatrixTime = 32.0 / 256;
  return std::to_array<DotInstruction>({
      {"vdpbf16ps", kBFloat16, kBFloat16, kFloat32, 2},
      {"vpdpbusd", kUInt8, kInt8, kInt32, 4},
      {"vpdpwssd", kInt16, kInt16, kInt32, 2},
      {"vpmaddwd", kInt16, kInt16, kInt32, 2, false, 1.25, 1},  // and an addition
      {"tdpbf16ps", kBFloat16, kBFloat16, kFloat32, 2, true, kMatrixTime},
      {"tdpbssd", kInt8, kInt8, kInt32, 4, true, kMatrixTime},
      {"tdpbusd", kUInt8, kInt8, kInt32, 4, true, kMatrixTime},
      {"tdpbsud", kInt8, kUInt8, kInt32, 4, true, kMatrixTime},
      {"tdpbuud", kUInt8, kUInt8, kInt32, 4, true, kMatrixTime},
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

constexpr DotSet kMatrixDots = dots_where([](const DotInstruction& row) { return row.in_matrices; });
constexpr DotSet kVectorDots = dots_where([](const DotInstruction& row) { return !row.in_matrices; });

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
