#include "steppe/array.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "runtime/buffer.h"

namespace steppe {
namespace {

int64_t checked_byte_size(const TensorType& type) {
  if (std::ranges::any_of(type.shape, [](int64_t size) { return size < 0; })) {
    throw InputError(fmt::format("an array cannot have a negative size, as {} does", to_string(type)));
  }
  if (std::ranges::find(type.shape, 0) != type.shape.end()) return 0;
  int64_t bytes = size_of(type.element);
  for (const int64_t size : type.shape) {
    if (__builtin_mul_overflow(bytes, size, &bytes)) {
      throw InputError(fmt::format("an array of {} would take more than 2^63 bytes", to_string(type)));
    }
  }
  return bytes;
}

}  // namespace

Array::Array(TensorType type) : type_(std::move(type)), storage_(runtime::allocate_buffer(checked_byte_size(type_))) {}

}  // namespace steppe
