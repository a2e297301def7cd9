// Judges a program's results against the interpreter's.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "stablehlo/op_list.h"
#include "steppe/array.h"

namespace steppe::reference {

// A complex result counts as its parts, along one more axis.
struct ResultComparison {
  int64_t elements = 0;
  int64_t wrong = 0;
  // Elements that rounding alone could change beyond recognition, such as the sign of a sum that cancels.
  int64_t uncertain = 0;

  // The element whose error is largest against its tolerance. Unset for an empty result.
  std::vector<int64_t> index;
  std::string got, wanted;
  double error = 0;
  double tolerance = 0;

  std::string description;  // all of the above, on one line

  bool passed() const { return wrong == 0; }
};

struct Comparison {
  std::vector<ResultComparison> results;

  bool passed() const;
  std::string description() const;  // a line for each result
};

// Each element's tolerance is what rounding can explain: sums in any order, fused multiply-adds, extra precision for
// narrow floats, and math functions a few units in the last place off, carried through the ops that follow. So NaN,
// infinities, integers and bools must match exactly, unless they derive from a float that is too close to call.
// A scatter must apply its updates in row-major order unless it sums them, and a sort must be stable.
// Needs dense arguments. Throws InputError for arguments or results of the wrong number or type.
Comparison check_results(const stablehlo::Module& module, std::span<const ArrayView> arguments,
                         std::span<const Array> results);

}  // namespace steppe::reference
