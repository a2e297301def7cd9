// The ops that become calls of routines: sorting, transforms and linear algebra.
#pragma once

#include <optional>
#include <vector>

#include "import/routine_op.h"

namespace steppe::import {

// Or any other custom call.
bool is_routine(const stablehlo::Op& op);

// Gives nothing for any other op, and for a custom call whose target is not known here.
std::optional<std::vector<ir::TensorId>> import_routine(const RoutineOp& source);

}  // namespace steppe::import
