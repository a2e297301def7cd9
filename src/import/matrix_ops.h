// The ops and custom calls for dense linear algebra.
#pragma once

#include <optional>

#include "import/routine_op.h"

namespace steppe::import {

// Takes cholesky and triangular_solve, and these custom calls:
// - steppe_NAME for each routine of matrix_routines.cc, with its parameters in backend_config, such as "1,0"
// - XLA's Qr, ProductOfElementaryHouseholderReflectors, Eigh and LuDecomposition
// - the lapack_*_ffi calls that JAX emits for its own CPU backend
std::optional<std::vector<ir::TensorId>> import_matrix_op(const RoutineOp& source);

}  // namespace steppe::import
