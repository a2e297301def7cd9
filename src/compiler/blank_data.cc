#include "compiler/blank_data.h"

#include <algorithm>
#include <cstring>

#include "base/hash.h"
#include "base/scalar_op.h"

namespace steppe::compiler {
namespace {

// Needs: a value from 1/2 to 1.
uint64_t bits_near(ElementType type, double value) {
  constexpr uint64_t kHalfAsFloat16 = 0x3800;
  if (type == ElementType::kFloat16) return kHalfAsFloat16 + static_cast<uint64_t>((value - 0.5) * 2048);
  return type == ElementType::kBFloat16 ? bits_of(ElementType::kFloat32, value) >> 16U : bits_of(type, value);
}

}  // namespace

std::vector<Array> blank_arrays(const std::vector<TensorType>& types) {
  constexpr int64_t kDistinctValues = 1021;
  std::vector<Array> arrays;
  arrays.reserve(types.size());
  for (const TensorType& type : types) {
    auto* data = static_cast<std::byte*>(arrays.emplace_back(type).data());
    const int64_t size = size_of(type.element);
    if (!is_float(type.element) || size == 1) {
      std::fill_n(data, type.byte_size(), std::byte{0});
      continue;
    }
    for (int64_t i = 0; i < std::min(kDistinctValues, type.element_count()); ++i) {
      const auto step = static_cast<double>(hash_combine(arrays.size(), i) % kDistinctValues);
      const uint64_t bits = bits_near(type.element, 0.5 + (step / (2 * kDistinctValues)));
      std::memcpy(data + (i * size), &bits, size);
    }
    for (int64_t done = kDistinctValues * size; done < type.byte_size(); done += kDistinctValues * size)
      std::memcpy(data + done, data, std::min(kDistinctValues * size, type.byte_size() - done));
  }
  return arrays;
}

}  // namespace steppe::compiler
