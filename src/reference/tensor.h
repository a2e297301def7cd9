#pragma once

#include <memory>
#include <vector>

#include "steppe/types.h"

namespace steppe::reference {

template <typename Element>
struct Tensor {
  TensorType type;
  std::vector<Element> elements;  // row-major
};

template <typename Element>
using SharedTensor = std::shared_ptr<const Tensor<Element>>;

template <typename Arithmetic>
Tensor<typename Arithmetic::Element> unknown_tensor(const TensorType& type) {
  Tensor<typename Arithmetic::Element> tensor = {type, {}};
  tensor.elements.assign(type.element_count(), Arithmetic::anything(type.element));
  return tensor;
}

}  // namespace steppe::reference
