#pragma once

#include <string_view>

#include "base/element_type.h"

namespace steppe::stablehlo {

// The bits of the float of `type` nearest to a well-formed decimal number, rounding once with ties to even.
uint64_t round_decimal(std::string_view decimal, ElementType type);

}  // namespace steppe::stablehlo
