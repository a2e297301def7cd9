#pragma once

#include "import/routine_op.h"

namespace steppe::import {

// All three are stable and exact.
std::vector<ir::TensorId> import_sort(const RoutineOp& source);
std::vector<ir::TensorId> import_top_k(const RoutineOp& source);
std::vector<ir::TensorId> import_approximate_top_k(const RoutineOp& source);

}  // namespace steppe::import
