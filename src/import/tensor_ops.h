// StableHLO's ops on tensors, but for calls, control flow and routines.
#pragma once

#include "import/scalar_region.h"
#include "ops/builder.h"

namespace steppe::import {

// Throws SourceError for an op that it does not know.
std::vector<ir::TensorId> import_tensor_op(const ops::Builder& builder, const Enclosure& enclosure,
                                           const stablehlo::Op& op, const std::vector<ir::TensorId>& operands,
                                           const std::vector<ir::Type>& results);

}  // namespace steppe::import
