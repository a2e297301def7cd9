#pragma once

#include <vector>

#include "stablehlo/op_list.h"
#include "steppe/array.h"

namespace steppe::test {

// reference::random_arguments for the module's `main`.
std::vector<Array> random_arguments_for(const stablehlo::Module& module, uint64_t seed);

std::vector<ArrayView> views_of(const std::vector<Array>& arrays);

// For float arrays. Setting rounds to the array's type.
double float_at(const Array& array, int64_t position);
void set_float(Array& array, int64_t position, double value);

}  // namespace steppe::test
