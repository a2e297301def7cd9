#pragma once

#include "stablehlo/op_list.h"
#include "stablehlo/scanner.h"

namespace steppe::stablehlo {

// From the metadata at the end of the file.
Resources parse_resources(Scanner scanner);

// dense<...> or dense_resource<...> : tensor<...>. Allocates in proportion to the text, whatever size the type claims.
Literal parse_literal(Scanner& scanner);

// 1.5 : f32, as a literal of rank 0.
Literal parse_scalar(Scanner& scanner);

}  // namespace steppe::stablehlo
