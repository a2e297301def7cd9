// The main nest of a product in matrix registers.
#pragma once

#include "schedule/cpu/nest.h"

namespace steppe::schedule::cpu {

// A tiling in terms of those registers.
struct MatrixTile {
  MatrixTile(const Tiling& tiling, int depth_axis);

  int row_axis = kNoAxis;
  int64_t high = 1;  // how many registers of sums lie along it
  int64_t wide = 1;  // and along the lanes
  kernel::MatrixShape shape;
};

// For one step of the reduction, with its operands in the second-level cache.
double matrix_step_cycles(const MatrixTile& tile);

// Needs: the factors and the sums lie as `pack_for_matrices` has them.
EmittedStage emit_matrix_nest(const Nest& nest);

}  // namespace steppe::schedule::cpu
