#include "schedule/analysis/rows.h"

#include <algorithm>

#include "ir/ranges.h"

namespace steppe::schedule {
namespace {

using ir::Expr;

// A value that it never falls below where the guard holds. Taking multiples of margins away can only lower it.
int64_t least_of(Expr expr, const ir::Condition& guard) {
  for (const Expr& margin : guard.margins()) {
    if (margin.terms().empty() || margin.divisions() > 0) continue;
    const index::Term& term = margin.terms()[0];
    const int64_t multiple = expr.coefficient(term.atom->variable) / term.coefficient;
    if (multiple <= 0) continue;
    Expr rest = expr - margin * multiple;
    if (rest.range().low > expr.range().low) expr = std::move(rest);
  }
  return expr.range().low;
}

// Whether an offset stays within one row, wherever the axes and the shift take it.
bool stays_within(const Expr& offset, const Expr& row, const ir::Compute& compute, const ir::Condition& guard,
                  const ir::Interval& shift) {
  if (offset.sizes() == 0 && row.is_constant())
    return least_of(offset, guard) + shift.low >= 0 && shift.high - least_of(-offset, guard) < row.offset();
  const std::vector<Expr> sizes = ends_of(compute);
  return shift.low == 0 && shift.high == 0 && is_never_negative(offset, sizes) &&
         is_never_negative(row - 1 - offset, sizes);
}

std::vector<int> row_axes_of(const ir::Compute& compute, Expr offset, Expr elements, const ir::Condition& guard,
                             const ir::Interval& shift) {
  std::vector<int> axes;
  for (bool is_found = true; is_found;) {
    is_found = false;
    for (int axis = 0; axis < compute.axis_count() && !is_found; ++axis) {
      const ir::Axis& along = compute.axes[axis];
      const Expr row = stride_of(offset, axis);
      if (along.is_reduction || row.range().high <= 0 || exact_quotient(elements, along.end()) != row) continue;
      const Expr within = offset - index::axis(axis, along.extent) * row;
      is_found = !index::contains(within.axes(), axis) && stays_within(within, row, compute, guard, shift);
      if (!is_found) continue;
      axes.push_back(axis);
      offset = within;
      elements = row;
    }
  }
  return axes;
}

}  // namespace

RowWork row_work_of(const ir::Graph& graph, const ir::Compute& flat) {
  RowWork work{.is_product = flat.is_contraction()};
  const auto add = [&](ir::TensorId tensor, ir::AxisSet axes, const Expr& offset, const ir::Condition& guard,
                       const ir::Interval& shift) -> Touch& {
    const ir::Type& type = graph.type_of(tensor);
    Touch& touch = work.touches.emplace_back(Touch{access_of(graph, flat, tensor, type.element, offset, guard)});
    touch.axes = axes;
    touch.reached_bytes = std::min(touch.tensor_bytes, flat.volume(axes) * touch.bytes);
    touch.row_axes = row_axes_of(flat, offset, type.count(), guard, shift);
    return touch;
  };
  for (const ir::Store& store : flat.stores) {
    const ir::Interval shift = store.is_plain() ? ir::Interval{0, 0} : ir::Interval{};
    add(store.tensor, flat.output_axes(), store.indices[0], store.guard, shift).is_store = true;
  }
  ir::Ranges ranges(graph, flat);
  for (ir::ScalarId id : flat.loads()) {
    const ir::Scalar& load = flat.body[id];
    add(load.source, load.axes, load.indices[0], load.guard,
        load.is_plain_load() ? ir::Interval{0, 0} : ranges[load.operands[0]]);
  }
  const int term = work.is_product ? 1 : cost_of(flat.body, flat.term_roots()) + std::ssize(flat.reductions);
  const int store = cost_of(flat.body, flat.store_roots()) + std::ssize(work.touches);
  work.instructions = (term * flat.volume()) + (store * flat.volume(flat.output_axes()));
  return work;
}

std::optional<std::vector<int64_t>> cut_rows(const ir::Compute& flat, std::span<const int> row_axes, int64_t slices) {
  std::vector<int64_t> parts;
  for (size_t i = 0; i < row_axes.size() && slices > 1; ++i) {
    const int64_t extent = flat.axes[row_axes[i]].typical();
    if (slices % extent != 0 && extent % slices != 0) break;
    slices /= parts.emplace_back(std::min(slices, extent));
  }
  return slices == 1 ? std::optional(parts) : std::nullopt;
}

}  // namespace steppe::schedule
