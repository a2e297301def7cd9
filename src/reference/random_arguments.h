#pragma once

#include <cstdint>
#include <vector>

#include "steppe/array.h"

namespace steppe::reference {

// Standard normal floats, integers from -8 to 8 (0 to 16 if unsigned) and fair bools. The same on every platform.
std::vector<Array> random_arguments(const std::vector<TensorType>& types, std::uint64_t seed);

}  // namespace steppe::reference
