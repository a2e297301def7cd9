#include "base/element_type.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace steppe {
namespace {

struct Description {
  std::string_view name;
  std::string_view short_name;
  int bits;
  FloatFormat format;
};

const Description& describe(ElementType type) {
  using enum FloatFormat::Specials;
  static constexpr auto kTable = std::to_array<Description>({
      {"bool", "i1", 1},
      {"int8", "i8", 8},
      {"int16", "i16", 16},
      {"int32", "i32", 32},
      {"int64", "i64", 64},
      {"uint8", "ui8", 8},
      {"uint16", "ui16", 16},
      {"uint32", "ui32", 32},
      {"uint64", "ui64", 64},
      {"float16", "f16", 16, {5, 10, 15}},
      {"bfloat16", "bf16", 16, {8, 7, 127}},
      {"float32", "f32", 32, {8, 23, 127}},
      {"float64", "f64", 64, {11, 52, 1023}},
      {"complex64", "complex<f32>", 64},
      {"complex128", "complex<f64>", 128},
      {"int2", "i2", 2},
      {"int4", "i4", 4},
      {"uint2", "ui2", 2},
      {"uint4", "ui4", 4},
      {"float4_e2m1fn", "f4E2M1FN", 4, {2, 1, 1, kNone}},
      {"float6_e2m3fn", "f6E2M3FN", 6, {2, 3, 1, kNone}},
      {"float6_e3m2fn", "f6E3M2FN", 6, {3, 2, 3, kNone}},
      {"float8_e3m4", "f8E3M4", 8, {3, 4, 3}},
      {"float8_e4m3", "f8E4M3", 8, {4, 3, 7}},
      {"float8_e4m3fn", "f8E4M3FN", 8, {4, 3, 7, kAllOnesNan}},
      {"float8_e4m3fnuz", "f8E4M3FNUZ", 8, {4, 3, 8, kNegativeZeroNan}},
      {"float8_e4m3b11fnuz", "f8E4M3B11FNUZ", 8, {4, 3, 11, kNegativeZeroNan}},
      {"float8_e5m2", "f8E5M2", 8, {5, 2, 15}},
      {"float8_e5m2fnuz", "f8E5M2FNUZ", 8, {5, 2, 16, kNegativeZeroNan}},
      {"float8_e8m0fnu", "f8E8M0FNU", 8, {8, 0, 127, kAllOnesNan}},
  });
  static_assert(kTable.size() == kElementTypeCount);
  return kTable.at(static_cast<size_t>(type));
}

}  // namespace

std::string_view name_of(ElementType type) { return describe(type).name; }
std::string_view short_name(ElementType type) { return describe(type).short_name; }
std::optional<ElementType> element_type_named(std::string_view name) {
  for (int i = 0; i < kElementTypeCount; ++i) {
    if (short_name(static_cast<ElementType>(i)) == name) return static_cast<ElementType>(i);
  }
  return std::nullopt;
}

int bit_width(ElementType type) { return describe(type).bits; }
int size_of(ElementType type) { return (bit_width(type) + 7) / 8; }
FloatFormat float_format(ElementType type) { return describe(type).format; }

TensorType storage_type(const TensorType& type) {
  if (is_native(type.element)) return type;
  if (!is_complex(type.element)) return {ElementType::kUInt8, type.shape};
  TensorType parts{part_type(type.element), type.shape};
  parts.shape.push_back(2);
  return parts;
}

int64_t TensorType::element_count() const {
  // The other sizes of an empty tensor may overflow.
  if (std::ranges::find(shape, 0) != shape.end()) return 0;
  int64_t count = 1;
  for (int64_t size : shape) count *= size;
  return count;
}

int64_t TensorType::byte_size() const { return element_count() * size_of(element); }

std::string to_string(const TensorType& type) {
  std::string sizes;
  for (int64_t size : type.shape)
    sizes += (sizes.empty() ? "" : ", ") + (size == kDynamicSize ? "?" : std::to_string(size));
  return fmt::format("{}[{}]", name_of(type.element), sizes);
}

bool is_dynamic(const TensorType& type) { return std::ranges::count(type.shape, kDynamicSize) != 0; }

bool is_instance(const TensorType& given, const TensorType& expected) {
  const auto fits = [](int64_t size, int64_t wanted) {
    return size >= 0 && (size == wanted || wanted == kDynamicSize);
  };
  return given.element == expected.element && std::ranges::equal(given.shape, expected.shape, fits);
}

}  // namespace steppe
