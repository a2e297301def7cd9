#pragma once

#include <string>

#include "support/dice.h"
#include "support/function_text.h"

namespace steppe::test {

struct Windows {
  Shape counts;  // along each axis
  double taps = 1;
  std::string attributes;
};

// For a reduce_window: dilated, padded or cropped, or a running total along one axis in either direction.
Windows draw_windows(Dice& dice, const Shape& operand);

// For a select_and_scatter: undilated, with less padding than a window is long.
Windows draw_plain_windows(Dice& dice, const Shape& operand);

}  // namespace steppe::test
