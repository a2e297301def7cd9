#pragma once

#include "import/routine_op.h"

namespace steppe::import {

// The custom call steppe_strided_view, with the attributes `strides` and `offset`. It takes any elements of a flat
// operand that PyTorch's views can.
ir::TensorId import_strided_view(const RoutineOp& source);

}  // namespace steppe::import
