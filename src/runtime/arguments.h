#pragma once

#include <span>

#include "steppe/array.h"

namespace steppe::runtime {

// Throws InputError for the first argument that is not as expected.
void check_arguments(std::span<const ArrayView> arguments, std::span<const TensorType> expected);

// Whether it is row-major without gaps, and aligned to its elements.
bool is_dense(const ArrayView& view);

Array dense_copy(const ArrayView& view);

}  // namespace steppe::runtime
