// How the vectors of a tile move to or from memory. The cost model and the emitter ask the same question here.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstdlib>

#include "schedule/analysis/blocks.h"

namespace steppe::schedule::cpu {

// A group is `rows` vectors whose lanes lie `stride` apart, and which start at consecutive elements.
struct AccessPattern {
  enum class Kind : std::uint8_t {
    kUniform,      // one element for all lanes
    kConsecutive,  // one vector, maybe reversed
    kInterleaved,  // the whole span as vectors, with lanes picked from them
    kTransposed,   // a short vector for each lane, and a transpose
    kScattered,    // lane by lane
  };
  Kind kind = Kind::kScattered;
  int rows = 1;
  // For a whole group.
  int accesses = 1;
  int shuffles = 0;
  bool has_holes = false;
};

// The axes of a tile that together walk consecutive elements between two lanes, the fastest first.
struct Neighbours {
  std::vector<int> axes;
  int count = 1;
};

// `strides` are in elements, and only `candidates` may be taken.
inline Neighbours neighbours_in(const PerAxis& tile, const PerAxis& strides, AxisSet candidates, std::int64_t most) {
  Neighbours found;
  while (true) {
    int best = kNoAxis;
    for (int axis = 0; axis < std::ssize(tile); ++axis) {
      const bool follows = contains(candidates, axis) && std::abs(strides[axis]) == found.count;
      if (follows && tile[axis] > (best == kNoAxis ? 1 : tile[best])) best = axis;
    }
    if (best == kNoAxis || found.count * tile[best] > most) return found;
    found.axes.push_back(best);
    found.count *= static_cast<int>(tile[best]);
  }
}

// `rows` vectors of the tile start at consecutive elements.
inline AccessPattern access_pattern(std::int64_t signed_stride, int rows, int lanes) {
  using enum AccessPattern::Kind;
  const std::int64_t stride = std::abs(signed_stride);
  if (stride <= 1) return {.kind = stride == 0 ? kUniform : kConsecutive, .shuffles = signed_stride < 0 ? 1 : 0};
  const auto work = [](const AccessPattern& pattern) {
    return (pattern.accesses + pattern.shuffles) / double(pattern.rows);
  };

  AccessPattern best{.kind = kScattered, .accesses = lanes, .shuffles = lanes};
  if (rows > 1) {
    const int width = static_cast<int>(std::bit_ceil(static_cast<unsigned>(rows)));
    const int shuffles = (lanes - width) + (width * std::countr_zero(static_cast<unsigned>(width)));
    best = {kTransposed, rows, lanes, shuffles, width != rows};
  }
  if (stride <= lanes) {
    const int vectors = static_cast<int>(ceil_div(((lanes - 1) * stride) + rows, lanes));
    const AccessPattern interleaved{kInterleaved, rows, vectors, rows * std::max(1, vectors - 1), rows != stride};
    // Four rows of eight lanes are transposed within halves, which AVX2 does far faster than it picks across them.
    const bool stays_in_halves = lanes == 8 && rows == 4;
    if (!stays_in_halves && work(interleaved) <= work(best)) best = interleaved;
  }
  return best;
}

}  // namespace steppe::schedule::cpu
