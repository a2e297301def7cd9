// The functions of complex numbers that do not work part by part.
#pragma once

#include <functional>
#include <span>

#include "reference/parts.h"
#include "stablehlo/op_list.h"

namespace steppe::reference {

template <typename Part>
using ComplexFunction = std::function<Complex<Part>(std::span<const Complex<Part>> operands)>;

// `part` is the type of the parts. These throw SourceError if the op is not such a function.
ComplexFunction<Scalar> complex_function(const stablehlo::Op& op, ElementType part);

// The error of both parts is relative to the result's modulus. Nothing is promised where an operand or the result is
// not finite, since the specification leaves that open.
ComplexFunction<Interval> complex_bounds(const stablehlo::Op& op, ElementType part);

}  // namespace steppe::reference
