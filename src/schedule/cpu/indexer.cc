#include "schedule/cpu/indexer.h"

#include <algorithm>
#include <numeric>

namespace steppe::schedule::cpu {
namespace {

using index::Atom;
using index::Term;
using enum ScalarOp;

// Larger numbers are mostly sizes. As parameters they let kernels of one structure share code.
constexpr int64_t kLargestLiteral = 16;

// With room for the lanes that overhang the end of an axis.
bool fits_32_bits(int64_t value) { return value > -(int64_t{1} << 30U) && value < (int64_t{1} << 30U); }

bool fits_32_bits(const Expr& expr) {
  return fits_32_bits(expr.range().low) && fits_32_bits(expr.range().high) &&
         std::ranges::all_of(expr.terms(), [](const Term& term) {
           return fits_32_bits(term.coefficient) && fits_32_bits(term.atom->dividend) &&
                  std::ranges::all_of(term.atom->factors,
                                      [](const auto& factor) { return fits_32_bits(Expr(Term{factor})); });
         });
}

uint64_t bits_in(ElementType type, int64_t value) {
  return type == ElementType::kInt32 ? static_cast<std::uint32_t>(value) : static_cast<uint64_t>(value);
}

}  // namespace

Indexer::Indexer(const Nest& nest, kernel::Builder& builder)
    : nest_(nest),
      builder_(builder),
      positions_(nest.compute.axes.size()),
      depths_(nest.compute.axes.size()),
      tiled_axes_(schedule::tiled_axes(nest.tiling.tile)) {
  int depth = 0;
  for (int axis : nest.tiling.order) {
    ++depth;
    depths_[axis] = has_loop(axis) ? depth : 0;
  }
  if (nest.tiling.vector_axis != kNoAxis) vector_axis_ = axis_bit(nest.tiling.vector_axis);
}

int Indexer::depth_of(AxisSet axes) const {
  int depth = 0;
  for (int axis = 0; axis < nest_.compute.axis_count(); ++axis) {
    if (contains(axes, axis)) depth = std::max(depth, depths_[axis]);
  }
  return depth;
}

void Indexer::set_value(const Expr& margin, std::optional<int64_t> value) {
  std::erase_if(known_values_, [&](const auto& known) { return known.first == margin; });
  if (value) known_values_.emplace_back(margin, *value);
}

Placed Indexer::place(const Expr& expr, const Point& point) const {
  Placed placed{.base = expr.offset()};
  for (const Term& term : expr.terms()) {
    const Atom& atom = *term.atom;
    if ((atom.axes & tiled_axes_) == 0) {
      placed.base += Expr(term);
    } else if (atom.kind == Atom::Kind::kVariable) {
      if (has_loop(atom.variable)) placed.base += Expr(term);
      placed.delta += term.coefficient * point[atom.variable];
      if (atom.axes == vector_axis_) placed.per_lane = term.coefficient;
    } else {
      std::vector<Expr> values = nest_.compute.variables();
      for (int axis = 0; axis < nest_.compute.axis_count(); ++axis) {
        values[axis] = (has_loop(axis) ? values[axis] : 0) + point[axis];
      }
      const Expr value = substitute(Expr(term), values);
      placed.base += value - value.offset();
      placed.delta += value.offset();
    }
  }
  return placed;
}

Expr Indexer::extreme(const Expr& expr, bool greatest) const {
  Point corner(nest_.compute.axes.size());
  for (int axis = 0; axis < nest_.compute.axis_count(); ++axis) {
    if ((expr.coefficient(axis) > 0) != greatest) continue;
    corner[axis] = std::min(nest_.tiling.tile[axis], nest_.compute.axes[axis].extent) - 1;
  }
  const Placed placed = place(expr, corner);
  return placed.base + placed.delta;
}

Value Indexer::parameter(int64_t bits, ElementType type) {
  const auto [entry, is_new] = parameter_slots_.try_emplace(bits, std::ssize(builder_.parameters()));
  if (is_new) builder_.parameter(bits);
  return builder_.append({.opcode = kernel::Opcode::kParameter, .type = {type, 1}, .immediates = {entry->second}});
}

Value Indexer::size_parameter(const Expr& size) {
  if (size.is_constant()) return parameter(size.offset());
  auto known = std::ranges::find(varying_parameters_, size, &std::pair<size_t, Expr>::second);
  if (known == varying_parameters_.end()) {
    known = varying_parameters_.emplace(known, builder_.parameters().size(), size);
    builder_.parameter(0);
  }
  const auto slot = static_cast<int64_t>(known->first);
  return builder_.append({.opcode = kernel::Opcode::kParameter, .type = kernel::kIndexType, .immediates = {slot}});
}

Value Indexer::number(const Expr& size, bool is_literal) {
  const bool is_in_code = size.is_constant() && (is_literal || std::abs(size.offset()) <= kLargestLiteral);
  return is_in_code ? builder_.index(size.offset()) : size_parameter(size);
}

Value Indexer::atom_value(const Atom& atom) {
  STEPPE_INVARIANT(atom.kind != Atom::Kind::kProduct);
  if (atom.kind == Atom::Kind::kVariable) {
    if (atom.axes == 0) return builder_.block_value(atom.variable - index::kMaxAxes);
    return has_loop(atom.variable) ? positions_[atom.variable] : builder_.index(0);
  }
  const Value dividend = scalar(atom.dividend);
  const Value quotient = builder_.floor_divide(dividend, atom.divisor);
  if (atom.kind == Atom::Kind::kQuotient) return quotient;
  return builder_.apply(kSubtract, {dividend, builder_.apply(kMultiply, {quotient, builder_.index(atom.divisor)})});
}

// Adds outer loops' terms first, so that the partial sums leave the inner loops.
Value Indexer::scalar(const Expr& expr) {
  std::vector<index::ScaledUnit> parts = by_units(expr);
  if (parts.empty()) return builder_.index(0);
  std::ranges::sort(parts, {}, [&](const index::ScaledUnit& part) {
    if (part.unit == 1) return std::tuple(-1, Atom::Kind::kVariable, 0, uint64_t{0});
    const Atom& atom = *part.unit.terms()[0].atom;
    return std::tuple(depth_of(atom.axes), atom.kind, atom.variable, atom.hash);
  });
  std::optional<Value> sum;
  for (const auto& [unit, scale] : parts) {
    if (unit == 1) {
      sum = number(scale, false);
      continue;
    }
    Value value = atom_value(*unit.terms()[0].atom);
    const bool is_inner = (unit.axes() & (tiled_axes_ | nest_.compute.reduction_axes())) != 0;
    if (scale != 1) value = builder_.apply(kMultiply, {value, number(scale, is_inner)});
    sum = sum ? builder_.apply(kAdd, {*sum, value}) : value;
  }
  return *sum;
}

Value Indexer::not_negative(const Expr& margin) {
  return builder_.apply(kLessEqual, {number(-margin.offset(), false), scalar(margin - margin.offset())});
}

ElementType Indexer::lane_type(bool is_narrow) {
  index_bits_ = std::max(index_bits_, is_narrow ? 32 : 64);
  return is_narrow ? ElementType::kInt32 : ElementType::kInt64;
}

Value Indexer::vector(const Expr& expr, const Point& point) {
  return vector_in({lane_type(fits_32_bits(expr)), nest_.tiling.lanes}, expr, point);
}

Value Indexer::vector_in(kernel::Type type, const Expr& expr, const Point& point) {
  const auto constant = [&](int64_t value) { return builder_.constant(type, bits_in(type.element, value)); };
  Expr linear = expr;
  std::vector<Value> divided;
  for (const Term& term : expr.terms()) {
    const Atom& atom = *term.atom;
    if (atom.kind == Atom::Kind::kVariable || (atom.axes & vector_axis_) == 0) continue;
    linear = linear - Expr(term);
    if (atom.kind == Atom::Kind::kProduct) {
      Value product = constant(term.coefficient);
      for (const auto& factor : atom.factors)
        product = builder_.apply(kMultiply, {product, vector_in(type, Expr(Term{factor}), point)});
      divided.push_back(product);
      continue;
    }
    const Value dividend = vector_in(type, atom.dividend, point);
    Value value = builder_.floor_divide(dividend, atom.divisor);
    if (atom.kind == Atom::Kind::kRemainder) {
      value = builder_.apply(kSubtract, {dividend, builder_.apply(kMultiply, {value, constant(atom.divisor)})});
    }
    divided.push_back(term.coefficient == 1 ? value : builder_.apply(kMultiply, {value, constant(term.coefficient)}));
  }
  const Placed placed = place(linear, point);
  std::vector<int64_t> steps(type.lanes);
  for (int lane = 0; lane < type.lanes; ++lane) {
    steps[lane] = static_cast<int64_t>(bits_in(type.element, placed.delta + (lane * placed.per_lane)));
  }
  Value sum = builder_.constant(type.element, steps);
  if (placed.base != 0) {
    sum = builder_.apply(kAdd, {builder_.splat(builder_.convert(scalar(placed.base), type.element), type.lanes), sum});
  }
  for (Value value : divided) sum = builder_.apply(kAdd, {sum, value});
  return sum;
}

void Indexer::restrict(const Expr& base, const std::vector<int64_t>& deltas, std::vector<int64_t>& is_on,
                       kernel::Mask& mask) {
  const auto known = std::ranges::find(known_values_, base, &std::pair<Expr, int64_t>::first);
  const index::Range range = known == known_values_.end() ? base.range() : index::Range{known->second, known->second};
  std::vector<int64_t> undecided;
  for (size_t lane = 0; lane < deltas.size(); ++lane) {
    if (range.high < -deltas[lane]) is_on[lane] = 0;
    if (is_on[lane] != 0 && range.low < -deltas[lane]) undecided.push_back(deltas[lane]);
  }
  if (undecided.empty()) return;
  const auto [least, greatest] = std::ranges::minmax(deltas);
  if (least == greatest) {
    mask = builder_.both(mask, builder_.apply(kLessEqual, {builder_.index(-least), scalar(base)}));
    return;
  }
  const ElementType type = lane_type(fits_32_bits(base) && fits_32_bits(least) && fits_32_bits(greatest));
  std::vector<int64_t> thresholds;
  thresholds.reserve(deltas.size());
  for (int64_t delta : deltas) thresholds.push_back(static_cast<int64_t>(bits_in(type, -delta)));
  const Value everywhere = builder_.splat(builder_.convert(scalar(base), type), static_cast<int>(deltas.size()));
  mask = builder_.both(mask, builder_.apply(kLessEqual, {builder_.constant(type, thresholds), everywhere}));
}

Lanes Indexer::combine(std::vector<int64_t> is_on, kernel::Mask mask) {
  const auto count = std::ranges::count(is_on, 1);
  if (count == 0) return {.none = true};
  if (count == std::ssize(is_on)) return {.mask = mask};
  return {.mask = builder_.both(mask, builder_.constant(ElementType::kBool, std::move(is_on)))};
}

Lanes Indexer::test(std::span<const Expr> margins, const Point& point) {
  std::vector<Expr> linear;
  kernel::Mask mask;
  for (const Expr& margin : margins) {
    if ((margin.nonlinear_axes() & vector_axis_) == 0) {
      linear.push_back(margin);
      continue;
    }
    const Value value = vector(margin, point);
    mask = builder_.both(mask, builder_.apply(kLessEqual, {builder_.constant(builder_.type_of(value), 0), value}));
  }
  std::vector<std::optional<Owner>> owners(nest_.tiling.lanes);
  for (int lane = 0; lane < nest_.tiling.lanes; ++lane) owners[lane] = Owner{.lane = lane};
  Lanes lanes = test(linear, std::span(&point, 1), owners);
  lanes.mask = builder_.both(lanes.mask, mask);
  return lanes;
}

Lanes Indexer::test(std::span<const Expr> margins, std::span<const Point> points,
                    std::span<const std::optional<Owner>> owners) {
  std::vector<int64_t> is_on;
  for (const auto& owner : owners) is_on.push_back(owner ? 1 : 0);
  const auto some_owner = std::ranges::find_if(owners, [](const auto& owner) { return owner.has_value(); });
  if (some_owner == owners.end()) return {.none = true};
  kernel::Mask mask;
  for (const Expr& margin : margins) {
    const Placed placed = place(margin, points[0]);
    std::vector<int64_t> row_deltas{placed.delta};
    for (const Point& point : points.subspan(1)) row_deltas.push_back(place(margin, point).delta);
    std::vector<int64_t> deltas;
    for (const auto& owner : owners) {
      const auto [lane, row] = owner.value_or(**some_owner);
      deltas.push_back(row_deltas[row] + (lane * placed.per_lane));
    }
    restrict(placed.base, deltas, is_on, mask);
  }
  return combine(std::move(is_on), mask);
}

}  // namespace steppe::schedule::cpu
