// A loop nest over one block: the unit of generated code. Packing, multiplying, reducing and mapping are all nests.
#pragma once

#include <map>
#include <vector>

#include "ir/compute.h"
#include "schedule/cpu/gather_window.h"
#include "schedule/launches/planned_step.h"

namespace steppe::schedule::cpu {

// Prefetching looks ahead within a longer run of contiguous memory, and otherwise to a later run.
constexpr int kShortRunBytes = 1024;

// What one trip through the innermost loop does.
struct Tiling {
  // Two multipliers with four cycles of latency need eight independent sums.
  static constexpr int64_t kEnoughSums = 8;

  int vector_axis = kNoAxis;
  int lanes = 1;
  std::vector<int64_t> tile;  // elements along each axis; whole vectors along the vector axis
  std::vector<int> order;     // of the loops, outermost first, with the reductions last
  // Whether tiles that meet every condition get a copy of the code without masks.
  bool splits_borders = false;
  // Whether accesses to far tensors ask for the lines that follow theirs.
  bool prefetches = false;

  // How many vectors or scalars of a tile lie along an axis.
  int64_t copies(int axis) const { return axis == vector_axis ? tile[axis] / lanes : tile[axis]; }

  // The axes along which a tile has separate sums. The vectors of a reduction share one if there are enough outputs.
  AxisSet accumulator_axes(AxisSet reduction_axes) const {
    int64_t outputs = 1;
    for (int axis = 0; axis < std::ssize(tile); ++axis) outputs *= contains(reduction_axes, axis) ? 1 : tile[axis];
    return ~reduction_axes | (vector_axis != kNoAxis && outputs < kEnoughSums ? axis_bit(vector_axis) : 0);
  }
};

// Whether a tile's terms for one result meet in pairs first, so that only one step waits for the trip before. A fold
// keeps its order instead, and a product is fused into its sum.
bool adds_terms_as_trees(const ir::Compute& compute);

// A margin, or its opposite if it holds only in a sliver, as where a rotation wraps. The interior is where this holds.
Expr usual_side(const Expr& margin);

// The axes along which data, and not only its index, moves a flat load or store or switches it off.
AxisSet dynamic_axes(const ir::Compute& compute, const ir::Scalar& load);
AxisSet dynamic_axes(const ir::Compute& compute, const ir::Store& store);

// Rows of a tensor that the next block needs. The nest prefetches them bit by bit, so that they arrive while it
// computes.
struct Preload {
  struct Dimension {
    int64_t count;
    int64_t stride;
  };
  ir::TensorId tensor = 0;
  ElementType type = ElementType::kFloat32;
  Expr start;  // in symbols
  int64_t row_lines = 1;
  std::vector<Dimension> dimensions;  // innermost first

  int64_t rows() const {
    int64_t product = 1;
    for (const Dimension& dimension : dimensions) product *= dimension.count;
    return product;
  }
};

// How the products of a nest meet in a dot instruction.
struct DotUse {
  kernel::Dot instruction{};
  bool is_mirrored = false;  // its left operand is the second factor
  // Whether each sum takes neighbouring lanes of the factors, before they are widened. The lanes must then run along a
  // reduction. Otherwise each factor is a word of terms.
  bool takes_lanes = false;
  int depth_axis = kNoAxis;  // in matrix registers: the reduction axis along which a tile takes several words

  const kernel::DotInstruction& row() const { return row_of(instruction); }
  bool in_matrices() const { return row().unit == kernel::DotUnit::kMatrixRegisters; }
};

struct Nest {
  // Flat. Its axes count from the start of the block, and their extents are the largest sizes.
  ir::Compute compute;
  std::vector<Expr> sizes;  // in symbols
  Tiling tiling;
  // Store i takes reduction i, and after a task's first step combines it with what is there.
  bool accumulates = false;
  std::optional<DotUse> dot;
  std::vector<ir::TensorId> far_tensors;                // too large for a core's own caches
  std::vector<ir::TensorId> streamed_tensors;           // loaded or stored past the caches
  std::vector<ir::TensorId> overrun_tensors;            // whose padding often lies outside them
  std::vector<ir::ScalarId> lookaheads;                 // loads that a later tile will make, to prefetch
  std::map<ir::ScalarId, GatherWindow> gather_windows;  // by load
  std::vector<Preload> preloads;
};

EmittedStage emit_nest(const Nest& nest);

}  // namespace steppe::schedule::cpu
