// The functions that generated code calls. The mathematical ones are within 1 ulp, except that erfc and atan2 are
// within 2, and that lgamma of a negative number is only within an ulp of 1 near its zeros.
#pragma once

#include <span>
#include <string>

#include "kernel/function.h"
#include "kernel/target.h"

namespace steppe::codegen {

struct LibraryFunction {
  std::string name;
  kernel::Type type;  // of its arguments and its result
};

// The best function for `op` on `wanted`. It may have other lanes, or more precision.
LibraryFunction library_function(ScalarOp op, kernel::Type wanted, kernel::Isa isa);

struct LibrarySymbol {
  const char* name;
  const void* address;
};

std::span<const LibrarySymbol> library_symbols();

}  // namespace steppe::codegen
