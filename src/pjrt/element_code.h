#pragma once

#include "pjrt/abi.h"
#include "steppe/types.h"

namespace steppe::pjrt {

// Throws Unsupported if Steppe lacks the element type.
TensorType tensor_type_of(abi::ElementCode code, std::span<const std::int64_t> shape);

abi::ElementCode code_of(ElementType type);

}  // namespace steppe::pjrt
