// Gives a program with dynamic dimensions, as jax.export writes them, the sizes of a call.
#pragma once

#include "stablehlo/op_list.h"

namespace steppe::stablehlo {

// Gives `main` with its calls inlined and with no op that takes a shape as an operand, not yet verified. `symbols` has
// the number in `assumptions` of each dynamic size of its arguments. Throws SourceError where a shape assertion fails
// or a size depends on data, and FixedSizesNeeded.
Module refine(const Module& module, index::Assumptions& assumptions, std::span<const int> symbols);

}  // namespace steppe::stablehlo
