#pragma once

#include "stablehlo/op_list.h"
#include "stablehlo/scanner.h"

namespace steppe::stablehlo {

// dense<...> : tensor<...>. Allocates in proportion to the text, whatever size the type claims.
Literal parse_literal(Scanner& scanner);

// 1.5 : f32, as a literal of rank 0.
Literal parse_scalar(Scanner& scanner);

}  // namespace steppe::stablehlo
