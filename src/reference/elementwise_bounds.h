// Elementwise ops on intervals.
#pragma once

#include <functional>
#include <span>

#include "reference/elementwise.h"
#include "reference/interval.h"

namespace steppe::reference {

using IntervalFunction = std::function<Interval(std::span<const Interval> operands)>;

// Gives an interval that holds the op's result for every choice of operands, with the error that the op may add.
IntervalFunction interval_function(const stablehlo::Op& op, Signature types);

}  // namespace steppe::reference
