#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#pragma GCC visibility push(default)
namespace steppe {

// Later releases add types at the end. A type of fewer than 8 bits takes the low bits of a byte, as in ml_dtypes.
enum class ElementType : std::uint8_t {
  kBool,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUInt8,
  kUInt16,
  kUInt32,
  kUInt64,
  kFloat16,
  kBFloat16,
  kFloat32,
  kFloat64,
  kComplex64,
  kComplex128,
  kInt2,
  kInt4,
  kUInt2,
  kUInt4,
  kFloat4E2M1FN,
  kFloat6E2M3FN,
  kFloat6E3M2FN,
  kFloat8E3M4,
  kFloat8E4M3,
  kFloat8E4M3FN,
  kFloat8E4M3FNUZ,
  kFloat8E4M3B11FNUZ,
  kFloat8E5M2,
  kFloat8E5M2FNUZ,
  kFloat8E8M0FNU,
};

// NumPy's name for the type, such as "float32".
std::string_view name_of(ElementType type);
int size_of(ElementType type);

// In the types of a program: a size that each call chooses.
constexpr std::int64_t kDynamicSize = -1;

struct TensorType {
  ElementType element = ElementType::kFloat32;
  std::vector<std::int64_t> shape;

  std::int64_t element_count() const;
  std::int64_t byte_size() const;
  bool operator==(const TensorType&) const = default;
};

// Such as "float32[2, 3]".
std::string to_string(const TensorType& type);

}  // namespace steppe
#pragma GCC visibility pop
