// Ops whose indices are data. Their arguments mean what they do in StableHLO.
#pragma once

#include "ops/builder.h"

namespace steppe::ops {

TensorId dynamic_slice(const Builder& builder, const Type& result, TensorId operand, std::span<const TensorId> starts);
TensorId dynamic_update_slice(const Builder& builder, TensorId operand, TensorId update,
                              std::span<const TensorId> starts);

// How a tensor of windows, which is a gather's result or a scatter's updates, lies over an operand.
struct WindowMap {
  TensorId indices = 0;
  int64_t index_vector_dimension = 0;
  Integers window_dimensions;   // of the windows; the others follow the indices
  Integers dropped_dimensions;  // of the operand
  Integers operand_batch;
  Integers indices_batch;
  Integers indexed_dimensions;  // of the operand, one for each element of an index vector
  // If `indices` is a concatenation of one tensor for each such element: those, which are then read in its place.
  std::vector<TensorId> index_parts;
};

// Windows move to lie inside the operand.
TensorId gather(const Builder& builder, const Type& result, TensorId operand, const WindowMap& map);

struct Scatter {
  std::vector<Type> results;
  std::span<const TensorId> operands;
  std::span<const TensorId> updates;
  WindowMap map;
  bool has_unique_indices = false;
  // Whether a window that lies partly outside the operand is dropped whole. Otherwise only that part is.
  bool drops_whole_windows = false;
  // Whether `combine` is one addition, subtraction or multiplication. Narrow floats then round once, at the end.
  bool accumulates = false;
};

// `combine` takes the old values followed by the updates. Updates to one element come in row-major order, unless
// it is one addition, minimum or maximum.
std::vector<TensorId> scatter(const Builder& builder, const Scatter& op, const RegionFunction& combine);

}  // namespace steppe::ops
