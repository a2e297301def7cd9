#pragma once

#include <vector>

#include "steppe/types.h"

namespace steppe::reference {

template <typename Element>
struct Tensor {
  TensorType type;
  std::vector<Element> elements;  // row-major
};

}  // namespace steppe::reference
