// How error messages spell the parts of a program.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "base/element_type.h"
#include "base/text.h"

namespace steppe::stablehlo {

// "stablehlo.add" for the Op::name "add".
std::string qualified_name(std::string_view op_name);

std::string spell(const TensorType& type);             // tensor<2x3xf32>
std::string spell(std::span<const int64_t> integers);  // [2, 3]

}  // namespace steppe::stablehlo
