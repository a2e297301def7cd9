#include "schedule/analysis/flatten.h"

#include <algorithm>
#include <optional>

#include "schedule/analysis/blocks.h"
#include "schedule/analysis/rewrite.h"

namespace steppe::schedule {
namespace {

using ir::Compute;

ir::Shifts flat_shift(ir::Body& body, const ir::Shifts& shifts, const ir::Type& type) {
  const std::vector<Expr> sizes = type.sizes();
  const ElementType wide = ir::index_type(type.count().range().high);
  std::optional<ir::ScalarId> sum;
  for (const auto& [dimension, shift] : shifts) {
    const Expr stride = index::product(std::span(sizes).subspan(dimension + 1));
    if (stride.is_constant()) {
      sum = body.add_multiple(sum, shift, stride.offset(), wide);
      continue;
    }
    const ir::ScalarId step = body.convert(body.index_value(stride), wide);
    sum = body.add_multiple(sum, body.apply(ScalarOp::kMultiply, {body.convert(shift, wide), step}), 1, wide);
  }
  return sum ? ir::Shifts{{0, *sum}} : ir::Shifts{};
}

Compute with_offsets(const ir::Graph& graph, const Compute& compute) {
  Compute flat = with_loads(compute, [&](const ir::Scalar& load, ir::Body& body, ir::BodyCopier& copy) {
    const ir::Tensor& tensor = graph.tensors[load.source];
    return body.load(tensor.storage, load.type, {tensor.type.offset_of(load.indices)}, load.guard,
                     flat_shift(body, copy(load.shifts()), tensor.type));
  });
  for (ir::Store& store : flat.stores) {
    const ir::Tensor& tensor = graph.tensors[store.tensor];
    store.tensor = tensor.storage;
    store.indices = {tensor.type.offset_of(store.indices)};
    store.shifts = flat_shift(flat.body, store.shifts, tensor.type);
  }
  return flat;
}

ir::Axis resized(ir::Axis axis, int64_t extent, const Expr& size) {
  axis.extent = extent;
  axis.size = size.sizes() == 0 ? std::nullopt : std::optional(size);
  return axis;
}

struct Split {
  int axis;
  int64_t inner;
};

// An elementwise compute can switch off what a last part has too much. That pays where the parts are many and short.
bool may_overhang(const Compute& compute, int axis, int64_t inner) {
  constexpr int64_t kLongestPart = 8;
  return compute.reductions.empty() && compute.sequential_axes() == 0 && !compute.axes[axis].size &&
         inner <= kLongestPart && compute.axes[axis].extent > 3 * inner &&
         std::ranges::all_of(compute.stores, &ir::Store::is_plain);
}

// A split that takes the outer part of an axis out of a division.
std::optional<Split> find_split(const Compute& compute, const Expr& expr) {
  for (const index::Term& term : expr.terms()) {
    const index::Atom& atom = *term.atom;
    if (atom.kind == index::Atom::Kind::kVariable) continue;
    if (const auto nested = find_split(compute, atom.dividend)) return nested;
    for (const auto& factor : atom.factors) {
      if (const auto nested = find_split(compute, Expr(index::Term{factor}))) return nested;
    }
    for (int axis = 0; axis < compute.axis_count(); ++axis) {
      const int64_t step = std::abs(atom.dividend.coefficient(axis));
      if (step == 0 || atom.divisor % step != 0) continue;
      const int64_t inner = atom.divisor / step;
      const int64_t extent = compute.axes[axis].extent;
      const bool divides = extent % inner == 0 && exact_quotient(compute.axes[axis].end(), inner);
      if (inner > 1 && inner < extent && (divides || may_overhang(compute, axis, inner))) return Split{axis, inner};
    }
  }
  return std::nullopt;
}

bool walk_as_one(const std::vector<Expr>& exprs, int outer, int inner, const Expr& inner_size) {
  return std::ranges::all_of(exprs, [&](const Expr& expr) {
    if ((divided_axes(expr) & (index::axis_bit(outer) | index::axis_bit(inner))) != 0) return false;
    if (expr.sizes() == 0 && inner_size.is_constant())
      return expr.coefficient(outer) == static_cast<__int128_t>(expr.coefficient(inner)) * inner_size.offset();
    return stride_of(expr, outer) == stride_of(expr, inner) * inner_size;
  });
}

std::optional<std::pair<int, int>> find_merge(const Compute& compute, const std::vector<Expr>& sizes) {
  std::vector<Expr> exprs;
  for_each_expr(compute, [&](const Expr& expr) { exprs.push_back(expr); });
  for (int outer = 0; outer < compute.axis_count(); ++outer) {
    const auto& [extent, is_reduction, is_sequential, size] = compute.axes[outer];
    const bool keeps_order = is_sequential || (is_reduction && compute.is_ordered());
    for (int inner = 0; inner < compute.axis_count(); ++inner) {
      if (inner == outer || compute.axes[inner].is_reduction != is_reduction || !sizes[inner].is_size()) continue;
      if (compute.axes[inner].is_sequential != is_sequential || (keeps_order && inner != outer + 1)) continue;
      if (walk_as_one(exprs, outer, inner, sizes[inner])) return std::pair(outer, inner);
    }
  }
  return std::nullopt;
}

}  // namespace

Compute split_axis(const Compute& compute, int split, int64_t inner_extent) {
  Compute shape;
  std::vector<Expr> values;
  for (const ir::Axis& axis : compute.axes) {
    const int64_t inner = std::ssize(values) == split ? inner_extent : 1;
    const int64_t parts = ceil_div(axis.extent, inner);
    const Expr outer = shape.add_axis(resized(axis, parts, exact_quotient(axis.end(), inner).value_or(parts)));
    values.push_back(outer * inner + shape.add_axis(resized(axis, inner, inner)));
  }
  return change_axes(compute, shape.axes, values, ir::Condition::within(values[split], compute.axes[split].extent));
}

Compute split_axes(Compute compute) {
  while (true) {
    std::optional<Split> split;
    for_each_expr(compute, [&](const Expr& expr) { split = split ? split : find_split(compute, expr); });
    if (!split) return compute;
    compute = split_axis(compute, split->axis, split->inner);
  }
}

Compute merge_axes(Compute compute, std::vector<Expr>& sizes) {
  while (const auto merge = find_merge(compute, sizes)) {
    const auto [outer, inner] = *merge;
    sizes[inner] = sizes[outer] * sizes[inner];
    Compute shape;
    std::vector<Expr> values;
    for (int axis = 0; axis < compute.axis_count(); ++axis) {
      const int64_t extent = compute.axes[axis].extent * (axis == inner ? compute.axes[outer].extent : 1);
      values.push_back(axis == outer ? 0 : shape.add_axis(resized(compute.axes[axis], extent, sizes[axis])));
    }
    sizes.erase(sizes.begin() + outer);
    compute = change_axes(compute, shape.axes, values);
  }
  return compute;
}

Compute merge_axes(Compute compute) {
  std::vector<Expr> sizes = ends_of(compute);
  return merge_axes(std::move(compute), sizes);
}

Compute flatten(const ir::Graph& graph, const Compute& compute) {
  return merge_axes(split_axes(with_offsets(graph, compute)));
}

}  // namespace steppe::schedule
