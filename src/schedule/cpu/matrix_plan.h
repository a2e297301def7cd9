// What a plan needs to multiply in matrix registers: tiles of their size, and both operands and the sums in scratch.
#pragma once

#include "schedule/cpu/plan.h"
#include "schedule/cpu/tilings.h"

namespace steppe::schedule::cpu {

// Grouped by vector axis. Each has rows along one axis, and steps along the depth axis. Empty if none can be laid out.
std::vector<std::vector<RatedTiling>> matrix_tilings(const Problem& problem);

// Fills in the layout's packings, with room for the tiles that overhang a block. Gives false if the rows of a tile
// would not lie evenly.
bool pack_for_matrices(const Problem& problem, const Plan& plan, Layout& layout);

}  // namespace steppe::schedule::cpu
