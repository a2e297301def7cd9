#pragma once

#include "stablehlo/op_list.h"
#include "stablehlo/op_table.h"
#include "stablehlo/parse_body.h"

namespace steppe::stablehlo {

// Reads what follows the name of an op in the pretty form. Gives its results.
std::vector<BodyParser::Value> parse_pretty_op(BodyParser& body, const OpSpec& spec, Op& op);

}  // namespace steppe::stablehlo
