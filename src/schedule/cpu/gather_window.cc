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
    terms.push_back({value, compute.body[value].axes,
                     is_narrow ? static_cast<double>(high - low) : std::numeric_limits<double>::infinity()});
  }
  return terms;
}

double drift_along(std::span<const ShiftTerm> terms, int axis, int64_t extent) {
  double span = 0;
  for (const ShiftTerm& term : terms) span += index::contains(term.axes, axis) ? term.span : 0;
  return span / static_cast<double>(std::max<int64_t>(1, extent - 1));
}

index::AxisSet picking_axes(std::span<const ShiftTerm> terms, int vector_axis) {
  index::AxisSet axes = 0;
  for (const ShiftTerm& term : terms) axes |= index::contains(term.axes, vector_axis) ? term.axes : 0;
  return axes;
}

int window_vectors(double drift, int lanes, int element_bytes, const kernel::CpuTarget& target) {
  constexpr int kMaxVectors = 4;
  // Narrower vectors have no permute that crosses all their lanes.
  constexpr int kNarrowestBytes = 32;
  if (std::min(target.vector_bytes, lanes * std::max(element_bytes, 4)) < kNarrowestBytes) return 0;
  // The slack is for a drift that is just over a whole number, where few vectors need one element more.
  const double vectors = std::ceil((std::ceil((drift * (lanes - 1)) - 0.05) + 1) / lanes);
  return vectors <= kMaxVectors ? static_cast<int>(vectors) : 0;
}

}  // namespace steppe::schedule::cpu
