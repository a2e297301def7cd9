#pragma once

#include <cstdint>
#include <optional>

#include "steppe/types.h"

namespace steppe {

using std::int64_t;
using std::uint64_t;

constexpr int kElementTypeCount = static_cast<int>(ElementType::kFloat8E8M0FNU) + 1;

// The graph and generated code have only these types. The others are rewritten in terms of them.
constexpr bool is_native(ElementType type) { return type <= ElementType::kFloat64; }
constexpr bool is_complex(ElementType type) {
  return type == ElementType::kComplex64 || type == ElementType::kComplex128;
}
constexpr bool is_tiny_integer(ElementType type) { return type >= ElementType::kInt2 && type <= ElementType::kUInt4; }
constexpr bool is_tiny_float(ElementType type) {
  return type >= ElementType::kFloat4E2M1FN && type <= ElementType::kFloat8E8M0FNU;
}
constexpr bool is_signed_integer(ElementType type) {
  return (type >= ElementType::kInt8 && type <= ElementType::kInt64) || type == ElementType::kInt2 ||
         type == ElementType::kInt4;
}
constexpr bool is_unsigned_integer(ElementType type) {
  return (type >= ElementType::kUInt8 && type <= ElementType::kUInt64) || type == ElementType::kUInt2 ||
         type == ElementType::kUInt4;
}
constexpr bool is_integer(ElementType type) { return is_signed_integer(type) || is_unsigned_integer(type); }
constexpr bool is_float(ElementType type) {
  return (type >= ElementType::kFloat16 && type <= ElementType::kFloat64) || is_tiny_float(type);
}
constexpr bool is_narrow_float(ElementType type) {
  return type == ElementType::kFloat16 || type == ElementType::kBFloat16;
}

// The type of a complex number's two parts, and any other type itself.
constexpr ElementType part_type(ElementType type) {
  if (!is_complex(type)) return type;
  return type == ElementType::kComplex64 ? ElementType::kFloat32 : ElementType::kFloat64;
}

// StableHLO's name for the type, such as "f32", "ui8" or "complex<f32>".
std::string_view short_name(ElementType type);
std::optional<ElementType> element_type_named(std::string_view name);
int bit_width(ElementType type);

bool is_dynamic(const TensorType& type);
// Whether an array's type is one that a program's may stand for.
bool is_instance(const TensorType& given, const TensorType& expected);

// The same bytes in a native type: uint8 for a tiny type, and a last axis of two parts for a complex one.
TensorType storage_type(const TensorType& type);

struct FloatFormat {
  enum class Specials : std::uint8_t {
    kIeee,             // the highest exponent has the infinities and NaNs
    kAllOnesNan,       // no infinity
    kNegativeZeroNan,  // no infinity, and one zero
    kNone,
  };
  int exponent_bits = 0;
  int mantissa_bits = 0;  // a format without any has no sign, no zero and no subnormals
  int bias = 0;
  Specials specials = Specials::kIeee;
};

FloatFormat float_format(ElementType type);

}  // namespace steppe
