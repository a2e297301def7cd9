// The oracle: the specification's formulas, element by element, sharing no arithmetic with the compiler.
#pragma once

#include <span>
#include <vector>

#include "stablehlo/op_list.h"
#include "steppe/array.h"

namespace steppe::reference {

// Runs `main` of a verified module. Throws InputError unless the arguments are dense and of the right types.
std::vector<Array> interpret(const stablehlo::Module& module, std::span<const ArrayView> arguments);

}  // namespace steppe::reference
