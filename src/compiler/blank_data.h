#pragma once

#include <vector>

#include "steppe/array.h"

namespace steppe::compiler {

// Arrays to time code on. Floats lie between 1/2 and 1, so that none slows the arithmetic down, and the rest are zero.
std::vector<Array> blank_arrays(const std::vector<TensorType>& types);

}  // namespace steppe::compiler
