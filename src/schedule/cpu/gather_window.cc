#include "schedule/cpu/gather_window.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/ranges.h"

namespace steppe::schedule::cpu {

std::vector<ShiftTerm> shift_terms(const ir::Graph& graph, const ir::Compute& compute, const ir::Scalar& load) {
  constexpr size_t kMaxTerms = 8;
  // So that the terms' sum has 32 bits too.
  constexpr double kLargestTerm = double{1U << 30U} / kMaxTerms;
  std::vector<ir::ScalarId> values = load.operands;
  for (size_t i = 0; i < values.size() && values.size() < kMaxTerms;) {
    const ir::Scalar& scalar = compute.body[values[i]];
    if (scalar.is(ScalarOp::kAdd)) {
      values[i] = scalar.operands[0];
      values.push_back(scalar.operands[1]);
    } else {
      ++i;
    }
  }
  ir::Ranges ranges(graph, compute);
  std::vector<ShiftTerm> terms;
  terms.reserve(values.size());
  for (ir::ScalarId value : values) {
    const auto [low, high, may_be_nan] = ranges[value];
    const bool is_narrow = std::max(-low, high) < kLargestTerm;
    const auto counts = [&](ir::ScalarId id) { return compute.body[id].kind == ir::Scalar::Kind::kIndex; };
    terms.push_back({value, compute.body[value].axes, static_cast<double>(low),
                     is_narrow ? static_cast<double>(high - low) : std::numeric_limits<double>::infinity(),
                     compute.body[value].axes == load.axes &&
                         std::ranges::none_of(compute.body.needed_by(std::span(&value, 1)), counts)});
  }
  return terms;
}

index::AxisSet picking_axes(std::span<const ShiftTerm> terms, int vector_axis) {
  index::AxisSet axes = 0;
  for (const ShiftTerm& term : terms) axes |= index::contains(term.axes, vector_axis) ? term.axes : 0;
  return axes;
}

WindowSize window_size(std::span<const ShiftTerm> terms, int axis, int64_t extent, int64_t stride, int lanes,
                       int element_bytes, const kernel::CpuTarget& target) {
  constexpr int kMaxVectors = 4;
  // Narrower vectors have no permute that crosses all their lanes.
  constexpr int kNarrowestBytes = 32;
  if (std::min(target.vector_bytes, lanes * std::max(element_bytes, 4)) < kNarrowestBytes) return {};
  const auto steps = static_cast<double>(stride * (lanes - 1));
  double least = std::min(0.0, steps);
  double span = 0;
  bool is_stray = false;
  for (const ShiftTerm& term : terms) {
    if (!index::contains(term.axes, axis)) continue;
    least += term.least;
    span += term.span;
    is_stray = is_stray || term.is_stray;
  }
  const double certain = std::ceil((span + std::abs(steps) + 1) / lanes);
  // The terms are taken to sweep their ranges evenly. The slack is for a drift that is just over a whole number, where
  // few vectors need one element more.
  const double drift = span / static_cast<double>(std::max<int64_t>(1, extent - 1)) * (lanes - 1);
  const double likely = std::ceil((std::ceil(drift + std::abs(steps) - 0.05) + 1) / lanes);
  if (certain <= kMaxVectors && (is_stray || certain <= likely + 1))
    return {static_cast<int>(certain), static_cast<int64_t>(least)};
  return {likely <= kMaxVectors && !is_stray ? static_cast<int>(likely) : 0};
}

}  // namespace steppe::schedule::cpu
