#pragma once

#include <string_view>

#include "stablehlo/op_list.h"

namespace steppe::stablehlo::bytecode {

bool is_bytecode(std::string_view source);

// Reads a portable artifact: MLIR bytecode in the VHLO dialect. Gives what parse_module gives for its text, with
// origins, and without donations beside tuples. Time and memory are in proportion to the source's size, whatever it
// claims. Throws SourceError.
Module read_bytecode(std::string_view source);

}  // namespace steppe::stablehlo::bytecode
