#include "base/element_type.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace steppe {
namespace {

struct Description {
  std::string_view name;
  std::string_view short_name;
  int size;
};

const Description& describe(ElementType type) {
  static constexpr auto kTable = std::to_array<Description>({
      {"bool", "i1", 1},
      {"int8", "i8", 1},
      {"int16", "i16", 2},
      {"int32", "i32", 4},
      {"int64", "i64", 8},
      {"uint8", "ui8", 1},
      {"uint16", "ui16", 2},
      {"uint32", "ui32", 4},
      {"uint64", "ui64", 8},
      {"float16", "f16", 2},
      {"bfloat16", "bf16", 2},
      {"float32", "f32", 4},
      {"float64", "f64", 8},
  });
  return kTable.at(static_cast<size_t>(type));
}

}  // namespace

std::string_view name_of(ElementType type) { return describe(type).name; }
std::string_view short_name(ElementType type) { return describe(type).short_name; }
int size_of(ElementType type) { return describe(type).size; }

int64_t TensorType::element_count() const {
  // The other sizes of an empty tensor may overflow.
  if (std::ranges::find(shape, 0) != shape.end()) return 0;
  int64_t count = 1;
  for (int64_t size : shape) count *= size;
  return count;
}

int64_t TensorType::byte_size() const { return element_count() * size_of(element); }

std::string to_string(const TensorType& type) {
  return fmt::format("{}[{}]", name_of(type.element), fmt::join(type.shape, ", "));
}

}  // namespace steppe
