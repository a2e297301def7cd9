// StableHLO's elementwise ops as scalar arithmetic.
#pragma once

#include <optional>

#include "ops/elementwise.h"
#include "stablehlo/op_list.h"

namespace steppe::import {

// Gives nothing for an op that is not elementwise. The function refers to `op`.
std::optional<ops::ScalarFunction> scalar_function(const stablehlo::Op& op, ElementType result);

// The op, if it is associative and commutative.
std::optional<ScalarOp> combiner_of(const stablehlo::Op& op);

}  // namespace steppe::import
