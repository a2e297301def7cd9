#pragma once

#include "stablehlo/op_list.h"
#include "stablehlo/scanner.h"

namespace steppe::stablehlo {

// dense<...> : tensor<...>. Allocates in proportion to the text, whatever size the type claims.
Literal parse_literal(Scanner& scanner);

}  // namespace steppe::stablehlo
