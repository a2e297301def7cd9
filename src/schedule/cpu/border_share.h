// How much of a nest its conditions trim away, and how much of the rest needs masks.
#pragma once

#include "schedule/cpu/nest_shape.h"

namespace steppe::schedule::cpu {

struct BorderShare {
  double visited = 1;   // of all steps
  double interior = 1;  // of the visited ones
  double emitted = 1;   // of a tile's terms
  double trimmed_margins = 0;
  double masked_margins = 0;
  double masked_dimensions = 0;
  double masks = 0;  // that a border tile computes
  AxisSet masked_axes = 0;
  bool is_strict = false;
};

// For the reduction's terms, or for the rest.
BorderShare border_share(const NestShape& shape, const Tiling& tiling, bool is_in_term);

}  // namespace steppe::schedule::cpu
