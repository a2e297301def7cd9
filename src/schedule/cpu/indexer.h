// Turns a nest's index expressions into kernel IR, at the elements of the current tile.
#pragma once

#include <map>
#include <optional>

#include "kernel/builder.h"
#include "schedule/cpu/nest.h"

namespace steppe::schedule::cpu {

using kernel::Value;

// Where a vector or scalar starts, counted from the tile's first element along each axis.
using Point = std::vector<int64_t>;

// An expression at a point: lane l has base + delta + l * per_lane.
struct Placed {
  Expr base;  // the same for all points, unless the expression divides a tiled axis
  int64_t delta = 0;
  int64_t per_lane = 0;
};

// The lanes for which some margins hold.
struct Lanes {
  bool none = false;
  kernel::Mask mask;
};

// The element that a lane of a memory access holds: that of a lane at one of several points.
struct Owner {
  int64_t lane = 0;
  int64_t row = 0;
};

class Indexer {
 public:
  Indexer(const Nest& nest, kernel::Builder& builder);

  // An axis that fits in one tile has no loop, and stays at 0.
  bool has_loop(int axis) const { return nest_.compute.axes[axis].extent > nest_.tiling.tile[axis]; }
  AxisSet tiled_axes() const { return tiled_axes_; }
  AxisSet vector_axis() const { return vector_axis_; }
  int index_bits() const { return index_bits_; }
  const std::vector<std::pair<size_t, Expr>>& varying_parameters() const { return varying_parameters_; }
  // Counted from 1, of the innermost loop over any of the axes.
  int depth_of(AxisSet axes) const;

  void set_position(int axis, Value start_of_tile) { positions_[axis] = start_of_tile; }
  // What a margin is at the first element of this tile, if that is known.
  void set_value(const Expr& margin, std::optional<int64_t> value);

  // Needs: the vector axis is outside all divisions.
  Placed place(const Expr& expr, const Point& point) const;
  // The least or greatest value over the tile. Needs: tiled axes are outside all divisions.
  Expr extreme(const Expr& expr, bool greatest) const;

  // Equal bits share a slot.
  Value parameter(int64_t bits, ElementType type = ElementType::kInt64);
  Value size_parameter(const Expr& size);
  // At the tile's first element.
  Value scalar(const Expr& expr);
  // In each lane, in 32 bits where the ranges prove that they are enough.
  Value vector(const Expr& expr, const Point& point);
  Value not_negative(const Expr& margin);

  // For the vector at a point, or the scalar if no margin varies along the lanes.
  Lanes test(std::span<const Expr> margins, const Point& point);
  // For a memory access whose lanes hold `owners`. Lanes without an owner are off. Needs: the margins are
  // linear in the axes along which the points differ.
  Lanes test(std::span<const Expr> margins, std::span<const Point> points,
             std::span<const std::optional<Owner>> owners);

 private:
  Value number(const Expr& size, bool is_literal);
  Value atom_value(const index::Atom& atom);
  Value vector_in(kernel::Type type, const Expr& expr, const Point& point);
  ElementType lane_type(bool is_narrow);
  // Switches off the lanes where base + deltas[lane] is negative.
  void restrict(const Expr& base, const std::vector<int64_t>& deltas, std::vector<int64_t>& is_on, kernel::Mask& mask);
  Lanes combine(std::vector<int64_t> is_on, kernel::Mask mask);

  const Nest& nest_;
  kernel::Builder& builder_;
  std::vector<Value> positions_;
  std::vector<std::pair<Expr, int64_t>> known_values_;
  std::vector<int> depths_;
  AxisSet tiled_axes_ = 0;
  AxisSet vector_axis_ = 0;
  std::map<int64_t, int64_t> parameter_slots_;
  std::vector<std::pair<size_t, Expr>> varying_parameters_;
  int index_bits_ = 0;
};

}  // namespace steppe::schedule::cpu
