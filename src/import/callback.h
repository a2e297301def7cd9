#pragma once

#include <vector>

#include "ops/builder.h"
#include "stablehlo/op_list.h"

namespace steppe::import {

// Needs a custom call that no other importer knows. Throws SourceError unless its target is steppe_callback.
std::vector<ir::TensorId> import_callback(const ops::Builder& builder, const stablehlo::Function& function,
                                          const stablehlo::Op& op, const std::vector<ir::TensorId>& operands);

}  // namespace steppe::import
