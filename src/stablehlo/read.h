#pragma once

#include <string_view>

#include "stablehlo/op_list.h"

namespace steppe::stablehlo {

// Reads text or bytecode, and verifies it. Gives a module whose ops are all supported and meet the specification's
// constraints, and whose calls do not recurse. Throws SourceError otherwise.
Module read_module(std::string_view source);

}  // namespace steppe::stablehlo
