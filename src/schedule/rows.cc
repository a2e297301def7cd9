#include "schedule/rows.h"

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

std::vector<int> row_axes_of(const ir::Compute& compute, Expr offset, int64_t elements, const ir::Condition& guard,
                             const ir::Interval& shift) {
  std::vector<int> axes;
  for (bool is_found = true; is_found;) {
    is_found = false;
    for (int axis = 0; axis < compute.axis_count() && !is_found; ++axis) {
      const int64_t extent = compute.axes[axis].extent;
      const int64_t row = offset.coefficient(axis);
      if (compute.axes[axis].is_reduction || row <= 0 || elements % extent != 0 || elements / extent != row) continue;
      const Expr within = offset - index::axis(axis, extent) * row;
      is_found = !index::contains(within.axes(), axis) && least_of(within, guard) + shift.low >= 0 &&
                 shift.high - least_of(-within, guard) < row;
      if (!is_found) continue;
      axes.push_back(axis);
      offset = within;
      elements = row;
    }
  }
  return axes;
}

}  // namespace

std::vector<Touch> touches_of(const ir::Graph& graph, const ir::Compute& flat) {
  std::vector<Touch> touches;
  const auto add = [&](ir::TensorId tensor, const Expr& offset, const ir::Condition& guard,
                       const ir::Interval& shift) -> Touch& {
    const TensorType& type = graph.type_of(tensor);
    return touches.emplace_back(Touch{tensor, static_cast<double>(type.byte_size()), offset.axes(),
                                      row_axes_of(flat, offset, type.element_count(), guard, shift)});
  };
  for (const ir::Store& store : flat.stores) {
    const ir::Interval shift = store.is_plain() ? ir::Interval{0, 0} : ir::Interval{};
    add(store.tensor, store.indices[0], store.guard, shift).is_store = true;
  }
  ir::Ranges ranges(graph, flat);
  for (ir::ScalarId id : flat.loads()) {
    const ir::Scalar& load = flat.body[id];
    const bool is_plain = load.is_plain_load();
    Touch& touch =
        add(load.source, load.indices[0], load.guard, is_plain ? ir::Interval{0, 0} : ranges[load.operands[0]]);
    touch.axes = load.axes;
    touch.is_gather = !is_plain;
  }
  return touches;
}

std::optional<std::vector<int64_t>> cut_rows(const ir::Compute& flat, std::span<const int> row_axes, int64_t slices) {
  std::vector<int64_t> parts;
  for (size_t i = 0; i < row_axes.size() && slices > 1; ++i) {
    const int64_t extent = flat.axes[row_axes[i]].extent;
    if (slices % extent != 0 && extent % slices != 0) break;
    slices /= parts.emplace_back(std::min(slices, extent));
  }
  return slices == 1 ? std::optional(parts) : std::nullopt;
}

}  // namespace steppe::schedule
