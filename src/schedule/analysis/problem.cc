#include "schedule/analysis/problem.h"

#include <fmt/format.h>

namespace steppe::schedule {

Traits Problem::traits() const {
  return {.is_ordered = compute.is_ordered() || compute.sequential_axes() != 0,
          .is_indirect = compute.follows_data(),
          .calls_math = std::ranges::any_of(compute.body.scalars(), ir::is_math)};
}

std::string list_axes(const PerAxis& values, AxisSet axes) {
  std::vector<std::string> parts;
  for (int axis = 0; axis < std::ssize(values); ++axis) {
    if (contains(axes, axis)) parts.push_back(fmt::format("i{}={}", axis, values[axis]));
  }
  return fmt::format("{}", fmt::join(parts, " "));
}

std::string axes_text(const ir::Compute& compute) {
  const auto list = [&](AxisSet axes) { return axes == 0 ? "one element" : list_axes(typical_extents(compute), axes); };
  std::string text = list(compute.output_axes() & ~compute.sequential_axes());
  if (compute.sequential_axes() != 0) text += ", updating in order over " + list(compute.sequential_axes());
  if (compute.reduction_axes() == 0) return text;
  const char* verb = compute.is_scan() ? "scanning" : compute.is_ordered() ? "folding in order" : "reducing";
  return fmt::format("{}, {} over {}", text, verb, list(compute.reduction_axes()));
}

}  // namespace steppe::schedule
