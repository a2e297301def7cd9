#pragma once

#include <cstdint>

#include "steppe/types.h"

namespace steppe {

using std::int64_t;
using std::uint64_t;

constexpr bool is_signed_integer(ElementType type) { return type >= ElementType::kInt8 && type <= ElementType::kInt64; }
constexpr bool is_unsigned_integer(ElementType type) {
  return type >= ElementType::kUInt8 && type <= ElementType::kUInt64;
}
constexpr bool is_integer(ElementType type) { return is_signed_integer(type) || is_unsigned_integer(type); }
constexpr bool is_float(ElementType type) { return type >= ElementType::kFloat16 && type <= ElementType::kFloat64; }
constexpr bool is_narrow_float(ElementType type) {
  return type == ElementType::kFloat16 || type == ElementType::kBFloat16;
}

// StableHLO's name for the type, such as "f32", "ui8" or "i1".
std::string_view short_name(ElementType type);

}  // namespace steppe
