// Arguments as users have them. Normal noise hides whatever goes wrong only with NaN, zeros or very unequal values.
#pragma once

#include <string_view>
#include <vector>

#include "stablehlo/op_list.h"
#include "steppe/array.h"

namespace steppe::test {

// Of the floats. The other types are small numbers in any case.
enum class Data : std::uint8_t {
  kNormal,
  kWhole,      // from -8 to 8, so that sums are exact and the reference knows what a computed index must be
  kMask,       // ones among many zeros
  kMissing,    // whole numbers, with a few NaN and infinities
  kWideRange,  // runs of zeros, and of numbers of any size whose square the type holds
  kNoData,     // normal, with a few runs of a value near the end of the type's range
};

// Seven consecutive seeds have every kind.
Data data_for_seed(uint64_t seed);
std::string_view name_of(Data data);

std::vector<Array> arguments_for(const stablehlo::Module& module, Data data, uint64_t seed);

}  // namespace steppe::test
