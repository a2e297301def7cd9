// Where a function's values come from and whether they go anywhere.
#pragma once

#include <vector>

#include "stablehlo/op_list.h"

namespace steppe::import {

// Null for an argument.
const stablehlo::Op* definition_of(const stablehlo::Function& function, stablehlo::ValueId value);

// For each of the op's results, whether it may reach a result or an effect of the function.
std::vector<bool> needed_results(const stablehlo::Function& function, const stablehlo::Op& op);

}  // namespace steppe::import
