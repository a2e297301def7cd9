#include "schedule/cpu/border_share.h"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"

namespace steppe::schedule::cpu {
namespace {

// The chance that the sum of two uniform variables around 0, of these widths, is below x.
double chance_below(double x, double wide, double narrow) {
  const double rise = x + ((wide + narrow) / 2);
  if (rise <= 0) return 0;
  if (rise >= wide + narrow) return 1;
  if (rise < narrow) return rise * rise / (2 * wide * narrow);
  const double left = wide + narrow - rise;
  return left < narrow ? 1 - (left * left / (2 * wide * narrow)) : (rise - (narrow / 2)) / wide;
}

// A margin over the tiles of a nest.
struct Spread {
  double wide = 0;    // how far the axis that moves it most does so, from tile to tile
  double narrow = 0;  // the others
  double within = 0;  // one tile
  double widest_within = 0;
  double masks = 1;
  bool has_trimmed_loop = false;
};

Spread spread_of(const Border& border, const NestShape& shape, const Tiling& tiling) {
  Spread spread{.wide = border.spread};
  for (int axis = 0; axis < shape.axis_count(); ++axis) {
    if (!contains(border.axes, axis)) continue;
    const double slope = std::abs(static_cast<double>(border.coefficients[axis]));
    const int64_t tile = std::min(tiling.tile[axis], shape.extents[axis]);
    const auto tiles = static_cast<double>(ceil_div(shape.extents[axis], tile));
    const double width = tiles == 1 ? 0 : slope * static_cast<double>(shape.extents[axis] - tile) * tiles / (tiles - 1);
    spread.narrow += std::min(spread.wide, width);
    spread.wide = std::max(spread.wide, width);
    spread.within += slope * static_cast<double>(tile - 1);
    spread.widest_within = std::max(spread.widest_within, slope * static_cast<double>(tile));
    spread.masks *= static_cast<double>(tiling.copies(axis));
    spread.has_trimmed_loop = spread.has_trimmed_loop || (shape.is_reduction(axis) && tile == 1);
  }
  if (spread.narrow > spread.wide) std::swap(spread.narrow, spread.wide);
  return spread;
}

}  // namespace

BorderShare border_share(const NestShape& shape, const Tiling& tiling, bool is_in_term) {
  AxisSet guarded = 0;
  for (const NestAccess& access : shape.accesses) {
    if ((access.role == NestAccess::Role::kTerm) == is_in_term) guarded |= access.guarded;
  }
  // The two margins of one dimension share their axes, and fail in different places.
  struct Dimension {
    AxisSet axes;
    double skipped;
    double masked;
  };
  std::vector<Dimension> dimensions;
  BorderShare share;
  for (const Border& border : shape.borders) {
    if (border.is_in_term != is_in_term) continue;
    const Spread spread = spread_of(border, shape, tiling);
    if (spread.wide == 0) {
      // Its masks are constants, and the terms beyond it are left out unless they share a vector with others.
      if (border.bounds_terms && (tiling.vector_axis == kNoAxis || !contains(border.axes, tiling.vector_axis))) {
        share.emitted -= share.emitted * chance_below(-0.5 - border.middle, spread.widest_within,
                                                      std::max(0.0, spread.within + 2 - spread.widest_within));
      }
      continue;
    }
    const auto chance = [&](double shift) {
      return chance_below(shift - 0.5 - border.middle, spread.wide, spread.narrow);
    };
    const bool is_trimmed = border.bounds_terms && !border.is_divided &&
                            (spread.has_trimmed_loop || (border.axes & shape.reduction_axes) == 0);
    const bool is_exact = is_trimmed && spread.within == 0;
    const bool is_masked = !is_exact && (border.is_strict || (border.axes & ~guarded) == 0);
    const double skipped = is_trimmed ? chance(-spread.within / 2) : 0;

    auto dimension = std::ranges::find(dimensions, border.axes, &Dimension::axes);
    if (dimension == dimensions.end()) dimension = dimensions.insert(dimension, {border.axes, 0, 0});
    dimension->skipped += skipped;
    share.trimmed_margins += is_trimmed ? 1 : 0;
    if (!is_masked) continue;
    dimension->masked += border.is_divided ? 1 : chance(spread.within / 2) - skipped;
    share.masked_margins += 1;
    share.masks += spread.masks * (border.is_divided ? 6 : 1);
    share.masked_axes |= border.axes;
    share.is_strict = share.is_strict || border.is_strict;
  }
  for (const Dimension& dimension : dimensions) {
    const double visited = std::max(0.02, 1 - dimension.skipped);
    share.visited *= visited;
    share.masked_dimensions += dimension.masked > 0 ? 1 : 0;
    share.interior *= std::max(0.0, 1 - (dimension.masked / visited));
  }
  return share;
}

}  // namespace steppe::schedule::cpu
