#include "pjrt/element_code.h"

#include <algorithm>
#include <array>
#include <string>
#include <string_view>

#include "base/error.h"
#include "pjrt/failure.h"

namespace steppe::pjrt {
namespace {

// PJRT numbers Steppe's types from 1 in this order.
constexpr std::array kTypes = {
    ElementType::kBool,    ElementType::kInt8,    ElementType::kInt16,    ElementType::kInt32,  ElementType::kInt64,
    ElementType::kUInt8,   ElementType::kUInt16,  ElementType::kUInt32,   ElementType::kUInt64, ElementType::kFloat16,
    ElementType::kFloat32, ElementType::kFloat64, ElementType::kBFloat16,
};

// These follow, under the names that JAX's users know.
constexpr auto kMissingTypes =
    std::to_array<std::string_view>({"complex64", "complex128", "float8_e5m2", "float8_e4m3fn", "float8_e4m3b11fnuz",
                                     "float8_e5m2fnuz", "float8_e4m3fnuz", "int4", "uint4", "token", "int2", "uint2",
                                     "float8_e4m3", "float8_e3m4", "float8_e8m0fnu", "float4_e2m1fn", "int1", "uint1"});

}  // namespace

ElementType element_type_of(abi::ElementCode code) {
  const size_t index = static_cast<size_t>(code) - 1;
  if (index < kTypes.size()) return kTypes[index];
  const size_t missing = index - kTypes.size();
  const std::string name = missing < kMissingTypes.size() ? std::string(kMissingTypes[missing])
                                                          : fmt::format("PJRT's type {}", static_cast<int>(code));
  throw Unsupported(fmt::format(
      "Steppe has no arrays of {}: expected bool, an 8- to 64-bit integer, float16, bfloat16, float32 or float64",
      name));
}

abi::ElementCode code_of(ElementType type) {
  const auto* found = std::ranges::find(kTypes, type);
  STEPPE_INVARIANT(found != kTypes.end());
  return static_cast<abi::ElementCode>(found - kTypes.begin() + 1);
}

}  // namespace steppe::pjrt
