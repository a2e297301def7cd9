#pragma once

#include <string_view>

#include "stablehlo/op_list.h"

namespace steppe::stablehlo {

// Reads MLIR text. Gives a module with an entry, whose ops are in the op table, whose types are within the limits,
// and whose values are defined before their uses and have the types declared there. It is yet to be verified.
Module parse_module(std::string_view text);

}  // namespace steppe::stablehlo
