// Primitive ops as expressions of C. Integers are held unsigned, so that they wrap, and 16-bit floats as their bits.
#pragma once

#include <span>
#include <string>

#include "base/scalar_op.h"

namespace steppe::codegen::gpu {

// Of a value. In memory a bool is a u8.
std::string c_type(ElementType type);
std::string signed_text(ElementType type, const std::string& value);
std::string literal(ElementType type, uint64_t bits);

// `from` is the type of the last operand. The result still has to be converted to that of `to`.
std::string expression(ScalarOp op, ElementType from, ElementType to, std::span<const std::string> operands);

// The functions that `expression` calls for digamma, zeta, polygamma and bessel_i1e.
std::string special_functions(bool has_float64);

}  // namespace steppe::codegen::gpu
