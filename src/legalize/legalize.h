#pragma once

#include "stablehlo/op_list.h"

namespace steppe::legalize {

// Needs: a verified module. Gives: a `main` that reaches only ops the importer knows. Complex and tiny values remain
// only as its arguments and results and those of routines, linked to their storage types by "reinterpret" ops.
// Elementwise ops may have operands of rank 0 beside full ones.
stablehlo::Module legalize(stablehlo::Module module);

}  // namespace steppe::legalize
