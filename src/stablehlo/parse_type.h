#pragma once

#include <vector>

#include "base/element_type.h"
#include "stablehlo/scanner.h"

namespace steppe::stablehlo {

struct Signature {
  std::vector<TensorType> inputs;
  std::vector<TensorType> outputs;
};

// Gives a static shape within the module limits, and a supported element type.
TensorType parse_type(Scanner& scanner);

// One or more, between commas.
std::vector<TensorType> parse_types(Scanner& scanner);

// (A, B) -> C, or (A, B) -> (C, D).
Signature parse_function_type(Scanner& scanner);

}  // namespace steppe::stablehlo
