#pragma once

#include <optional>

#include "import/value_flow.h"

namespace steppe::import {

// How often a `while` runs, if it counts up by one from a constant to a constant, as JAX's `scan` does.
std::optional<int64_t> turns_of(const ValueFlow& flow, const stablehlo::Op& loop);

}  // namespace steppe::import
