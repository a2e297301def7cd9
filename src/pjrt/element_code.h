#pragma once

#include "pjrt/abi.h"
#include "steppe/types.h"

namespace steppe::pjrt {

// Throws Unsupported, with the type's name, if Steppe lacks it.
ElementType element_type_of(abi::ElementCode code);

abi::ElementCode code_of(ElementType type);

}  // namespace steppe::pjrt
