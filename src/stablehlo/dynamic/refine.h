// Gives a program with dynamic dimensions, as jax.export writes them, the sizes of a call.
#pragma once

#include "stablehlo/op_list.h"

namespace steppe::stablehlo {

// Gives `main` with its calls inlined and with no op that takes a shape as an operand, not yet verified. The sizes of
// `assumptions` are the dynamic ones of its arguments, in order. Throws SourceError where a shape assertion fails or a
// size depends on data, and FixedSizesNeeded.
Module refine(const Module& module, index::Assumptions& assumptions);

}  // namespace steppe::stablehlo
