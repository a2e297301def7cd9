#include "schedule/cpu/problem.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "schedule/cpu/dot_forms.h"
#include "schedule/cpu/far_memory.h"
#include "schedule/cpu/matrix_plan.h"

namespace steppe::schedule::cpu {
namespace {

using ir::Scalar;
using ir::ScalarId;

std::optional<Window> window_of(const std::vector<Expr>& exprs, int axis, int partner) {
  std::optional<Window> window;
  for (const Expr& expr : exprs) {
    const AxisSet both = axis_bit(axis) | axis_bit(partner);
    if ((expr.axes() & both) == 0) continue;
    if ((expr.axes() & both) != both || (divided_axes(expr) & both) != 0) return std::nullopt;
    const Expr stride = stride_of(expr, axis);
    const Expr partner_stride = stride_of(expr, partner);
    const int64_t first = typical(stride);
    const int64_t second = typical(partner_stride);
    if (first == 0 || second == 0) return std::nullopt;
    const int64_t factor = std::gcd(first, second) * (first < 0 ? -1 : 1);
    if (expr.sizes() != 0 && stride * (second / factor) != partner_stride * (first / factor)) return std::nullopt;
    if (window && (window->step != first / factor || window->partner_step != second / factor)) return std::nullopt;
    window = {axis, partner, first / factor, second / factor};
  }
  return window;
}

std::vector<Window> windows_of(const ir::Compute& compute, ScalarId value) {
  std::vector<Expr> exprs;
  for (ScalarId id : compute.body.needed_by(std::span(&value, 1))) {
    const Scalar& scalar = compute.body[id];
    exprs.insert(exprs.end(), scalar.indices.begin(), scalar.indices.end());
    exprs.insert(exprs.end(), scalar.guard.margins().begin(), scalar.guard.margins().end());
  }
  // Where three axes slide together, as a transposed convolution's do, the pair that overlaps most is the window.
  std::multimap<double, Window, std::greater<>> by_overlap;
  for (int axis = 0; axis < compute.axis_count(); ++axis) {
    for (int partner = axis + 1; partner < compute.axis_count(); ++partner) {
      const std::optional<Window> window = window_of(exprs, axis, partner);
      if (!window) continue;
      const ir::Axis& x = compute.axes[axis];
      const ir::Axis& y = compute.axes[partner];
      const double overlap =
          compute.volume(axis_bit(axis) | axis_bit(partner)) /
          static_cast<double>(window_span(window->step, x.typical(), window->partner_step, y.typical()));
      constexpr double kTapsWinTies = 1.01;
      if (overlap > 1) by_overlap.emplace(overlap * (x.is_reduction == y.is_reduction ? 1 : kTapsWinTies), *window);
    }
  }
  std::vector<Window> windows;
  AxisSet taken = 0;
  for (const auto& [overlap, window] : by_overlap) {
    const AxisSet pair = axis_bit(window.axis) | axis_bit(window.partner);
    if ((taken & pair) != 0) continue;
    windows.push_back(window);
    taken |= pair;
  }
  return windows;
}

Operand operand_of(const ir::Compute& compute, const NestShape& shape, ScalarId value, int number) {
  Operand operand{.value = value,
                  .axes = compute.body[value].axes,
                  .layout = {{.strides = PerAxis(compute.axes.size())}},
                  .windows = windows_of(compute, value),
                  .is_plain_load = compute.body[value].is_plain_load()};
  for (const NestAccess& access : shape.accesses) {
    if (access.operand == number && compute.volume(access.axes) > compute.volume(operand.layout.axes))
      operand.layout = access;
  }
  auto stride = static_cast<int64_t>(compute.volume(operand.layout.axes));
  for (int axis = compute.axis_count() - 1; axis >= 0; --axis) {
    if (!contains(operand.axes & ~operand.layout.axes, axis)) continue;
    operand.layout.strides[axis] = stride;
    stride *= compute.axes[axis].typical();
  }
  operand.layout.finish();
  return operand;
}

}  // namespace

Problem::Problem(const ir::Graph& whole, const ir::Compute& flat, const CpuTarget& cpu, std::optional<DotUse> dot)
    : schedule::Problem{whole, flat}, target(cpu) {
  std::vector<ScalarId> factors = flat.factors();
  const bool takes_lanes = dot && dot->takes_lanes;
  for (ScalarId& factor : factors) factor = takes_lanes ? flat.body[factor].operands[0] : factor;
  shape = shape_of(graph, flat, factors);
  shape.dot = dot;
  if (takes_lanes) shape.widest_bytes = size_of(dot->row().left);
  for (int i = 0; i < std::ssize(factors); ++i) operands.push_back(operand_of(flat, shape, factors[i], i));
  for (const NestAccess& access : shape.accesses)
    bytes += std::min(access.tensor_bytes, footprint(access, shape.sizes).bytes());
  passing_bytes = bytes;

  stores_plain_sums = flat.stores.size() == flat.reductions.size();
  for (int i = 0; i < std::ssize(flat.stores); ++i) {
    const Scalar& value = flat.body[flat.stores[i].value];
    stores_plain_sums = stores_plain_sums && value.kind == Scalar::Kind::kReduced && value.source == i;
  }
}

std::vector<Problem> problems_of(const ir::Graph& graph, const ir::Compute& flat, const CpuTarget& target) {
  std::vector<Problem> problems;
  AxisSet in_windows = 0;
  for (const Operand& operand : problems.emplace_back(graph, flat, target).operands) {
    for (const Window& window : operand.windows) in_windows |= axis_bit(window.axis) | axis_bit(window.partner);
  }
  const auto add = [&](ir::Compute compute, std::optional<DotUse> use) {
    const auto owner = std::make_shared<const ir::Compute>(std::move(compute));
    Problem problem(graph, *owner, target, use);
    problem.rewritten = owner;
    problem.passing_bytes = problem.bytes = problems[0].bytes;
    if (!problem.shape.uses_matrices() || !matrix_tilings(problem).empty()) problems.push_back(std::move(problem));
  };
  for (DotForm& form : dot_forms(flat, target.dots, in_windows)) add(std::move(form.compute), form.use);
  for (size_t i = 0, count = problems.size(); i < count; ++i) {
    if (problems[i].shape.dot && !problems[i].shape.needs_lanes_along_sum()) continue;
    if (std::optional<DistantRows> rows = with_distant_rows(problems[i])) {
      add(std::move(rows->compute), problems[i].shape.dot);
      problems.back().only_tile = std::move(rows->tiling);
    }
  }
  return problems;
}

}  // namespace steppe::schedule::cpu
