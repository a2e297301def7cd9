// What each elementwise op does to one element.
#pragma once

#include <functional>
#include <span>

#include "reference/scalar.h"
#include "stablehlo/op_list.h"

namespace steppe::reference {

struct Signature {
  ElementType operand;  // of the last operand, since select's first is a bool
  ElementType result;
};

using ScalarFunction = std::function<Scalar(std::span<const Scalar> operands)>;

// Float arithmetic stops at double's precision, and takes any double: rounding to the result type is left to the
// caller. Throws SourceError if the op is not an elementwise one for these types.
ScalarFunction unrounded_function(const stablehlo::Op& op, Signature types);

// Rounds once. Float to integer saturates, and NaN gives 0.
Scalar convert(Signature types, Scalar value);

}  // namespace steppe::reference
