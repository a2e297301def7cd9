// The types of the routines for dense linear algebra.
#pragma once

#include "import/routine_op.h"

namespace steppe::import {

// A tensor and the type that it stands for.
struct TypedTensor {
  ir::TensorId tensor = 0;
  TensorType type;
};

bool is_matrix_routine(std::string_view name);

// Checks the op's operands and passes them to the routine, narrow floats as float32. After the routine's own results
// comes a status for each matrix. Where that is not 0, the others are NaN.
std::vector<TypedTensor> call_matrix_routine(const RoutineOp& source, std::string_view name,
                                             const std::vector<int64_t>& parameters);

}  // namespace steppe::import
