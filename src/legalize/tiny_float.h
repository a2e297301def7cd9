// Floats of at most 8 bits, each held as its code in a uint8.
#pragma once

#include "legalize/builder.h"

namespace steppe::legalize {

// Gives a float32, which holds every code exactly.
Value decode_float(Value code, ElementType type);

// Rounds a value of any native type once, to even. What is too large becomes infinite, or else NaN, or else the
// largest.
Value encode_float(Value x, ElementType type);

// As the op of this name, which counts bits in the code and not in a float32.
Value reduce_precision(Value code, ElementType type, int64_t exponent_bits, int64_t mantissa_bits);

// The code next to `from`, in the direction of `to`.
Value next_code(Value from, Value to, ElementType type);

}  // namespace steppe::legalize
