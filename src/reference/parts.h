// A complex element is two parts, and any other element is its own one part.
#pragma once

#include <vector>

#include "reference/interval.h"
#include "reference/tensor.h"

namespace steppe::reference {

template <typename Part>
struct Complex {
  Part real, imaginary;
};

constexpr int part_count(ElementType type) { return is_complex(type) ? 2 : 1; }

template <typename Element>
auto& part_of(Element& element, int index) {
  if constexpr (requires { element.imaginary; }) {
    return index == 0 ? element.real : element.imaginary;
  } else {
    return element;
  }
}

// `part(i)` gives the part at place i in memory.
template <typename Element, typename MakePart>
Tensor<Element> from_parts(const TensorType& type, const MakePart& part) {
  const int count = part_count(type.element);
  Tensor<Element> tensor = {type, std::vector<Element>(type.element_count())};
  for (int64_t i = 0; i < std::ssize(tensor.elements); ++i) {
    for (int k = 0; k < count; ++k) part_of(tensor.elements[i], k) = part((i * count) + k);
  }
  return tensor;
}

template <typename Element>
const auto& part_at(const Tensor<Element>& tensor, int64_t place) {
  const int count = part_count(tensor.type.element);
  return part_of(tensor.elements[place / count], static_cast<int>(place % count));
}

}  // namespace steppe::reference
