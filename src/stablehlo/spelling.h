// How error messages spell the parts of a program.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "base/element_type.h"

namespace steppe::stablehlo {

// The start of `text`, in printable ASCII. All source text in a message goes through this.
std::string printable(std::string_view text);

// "stablehlo.add" for the Op::name "add".
std::string qualified_name(std::string_view op_name);

std::string spell(const TensorType& type);             // tensor<2x3xf32>
std::string spell(std::span<const int64_t> integers);  // [2, 3]

// "1 operand" or "2 operands".
std::string counted(size_t count, std::string_view noun);

}  // namespace steppe::stablehlo
