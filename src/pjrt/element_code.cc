#include "pjrt/element_code.h"

#include <algorithm>
#include <array>
#include <optional>

#include "base/error.h"
#include "pjrt/failure.h"

namespace steppe::pjrt {
namespace {

using enum ElementType;

// PJRT numbers these from 1. A token is an empty array of bool here, and the 1-bit integers are missing.
constexpr auto kTypes = std::to_array<std::optional<ElementType>>({
    kBool,           kInt8,           kInt16,        kInt32,         kInt64,        kUInt8,
    kUInt16,         kUInt32,         kUInt64,       kFloat16,       kFloat32,      kFloat64,
    kBFloat16,       kComplex64,      kComplex128,   kFloat8E5M2,    kFloat8E4M3FN, kFloat8E4M3B11FNUZ,
    kFloat8E5M2FNUZ, kFloat8E4M3FNUZ, kInt4,         kUInt4,         std::nullopt,  kInt2,
    kUInt2,          kFloat8E4M3,     kFloat8E3M4,   kFloat8E8M0FNU, kFloat4E2M1FN, std::nullopt,
    std::nullopt,    kFloat6E2M3FN,   kFloat6E3M2FN,
});
constexpr abi::ElementCode kToken{23};
constexpr abi::ElementCode kInt1{30};
constexpr abi::ElementCode kUInt1{31};

}  // namespace

TensorType tensor_type_of(abi::ElementCode code, std::span<const std::int64_t> shape) {
  if (code == kToken) return {kBool, {0}};
  const size_t index = static_cast<size_t>(code) - 1;
  if (const auto element = index < kTypes.size() ? kTypes[index] : std::nullopt) {
    return {*element, {shape.begin(), shape.end()}};
  }
  if (code == kInt1 || code == kUInt1) throw Unsupported("Steppe has no arrays of int1 or uint1: use bool");
  throw Unsupported(fmt::format("Steppe has no arrays of PJRT's type {}", static_cast<int>(code)));
}

abi::ElementCode code_of(ElementType type) {
  const auto* found = std::ranges::find(kTypes, std::optional(type));
  STEPPE_INVARIANT(found != kTypes.end());
  return static_cast<abi::ElementCode>(found - kTypes.begin() + 1);
}

}  // namespace steppe::pjrt
