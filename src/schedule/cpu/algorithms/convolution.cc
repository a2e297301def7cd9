#include "schedule/cpu/algorithms/convolution.h"

#include <algorithm>
#include <numeric>

#include "schedule/analysis/flatten.h"
#include "schedule/analysis/rewrite.h"
#include "schedule/grouping/fixed_work.h"

namespace steppe::schedule::cpu {
namespace {

using ir::ScalarId;

// Below this, other algorithms are not even listed.
constexpr double kLeastProducts = 1 << 12;

ScalarId value_at(const ir::Compute& original, ScalarId value, Rewrite& rewrite, std::vector<Expr> axes,
                  const ir::Condition& exists) {
  ir::Body& body = rewrite.compute.body;
  return body.zero_unless(exists, ir::BodyCopier(original.body, body, std::move(axes), exists)(value));
}

// Data may move an operand as a whole, as when a loop takes one layer's weights from a stack.
bool has_irregular_access(const ir::Compute& compute) {
  const auto is_irregular = [&](ScalarId load) { return dynamic_axes(compute, compute.body[load]) != 0; };
  return !std::ranges::all_of(compute.stores, &ir::Store::is_plain) ||
         std::ranges::any_of(compute.loads(), is_irregular);
}

std::vector<Slide> slides_of(const Problem& problem, int signal) {
  const ir::Compute& compute = problem.compute;
  std::vector<Slide> slides;
  for (Window window : problem.operands[signal].windows) {
    if (compute.axes[window.axis].is_reduction)
      window = {window.partner, window.axis, window.partner_step, window.step};
    if (compute.axes[window.axis].is_reduction || !compute.axes[window.partner].is_reduction) continue;
    if (std::abs(window.step) != 1 || contains(problem.operands[1 - signal].axes, window.axis)) continue;
    slides.push_back({window.axis, window.partner, compute.axes[window.axis].extent,
                      compute.axes[window.partner].extent, std::abs(window.partner_step),
                      window.step * window.partner_step < 0});
  }
  const PerAxis& strides = problem.operands[signal].layout.strides;
  std::ranges::sort(slides, std::greater(), [&](const Slide& slide) { return std::abs(strides[slide.output_axis]); });
  return slides;
}

}  // namespace

Convolution::Convolution(const Problem& problem, int signal_operand, std::vector<Slide> chosen)
    : original(&problem.compute),
      target(problem.target),
      bytes(problem.bytes),
      signal(problem.operands[signal_operand].value),
      filter(problem.operands[1 - signal_operand].value),
      type(original->body[signal].type),
      slides(std::move(chosen)) {
  std::vector<int> sources = original->loads_for(std::span(&filter, 1));
  for (int& id : sources) id = original->body[id].source;
  has_fixed_filter = needs_only_fixed(problem.graph, sources);
  index::AxisSet sliding = 0;
  for (const Slide& slide : slides) sliding |= axis_bit(slide.output_axis) | axis_bit(slide.tap_axis);
  for (int axis = 0; axis < original->axis_count(); ++axis) {
    if (contains(sliding, axis)) continue;
    const bool in_signal = contains(original->body[signal].axes, axis);
    const bool in_filter = contains(original->body[filter].axes, axis);
    (original->axes[axis].is_reduction ? channels : !in_filter ? batch : in_signal ? groups : features).push_back(axis);
  }
  const auto order = [](std::vector<int>& axes, const NestAccess& access) {
    std::ranges::sort(axes, std::greater(), [&](int axis) { return std::pair(std::abs(access.strides[axis]), axis); });
  };
  for (std::vector<int>* axes : {&batch, &groups, &channels}) order(*axes, problem.operands[signal_operand].layout);
  order(features, problem.shape.accesses.back());
}

int64_t Convolution::extent_of(std::span<const int> axes) const {
  int64_t extent = 1;
  for (int axis : axes) extent *= original->axes[axis].extent;
  return extent;
}

Rewrite Convolution::start() const {
  return {.compute = {.sources = original->sources}, .axes = std::vector<Expr>(original->axes.size())};
}

Expr Convolution::walk(Rewrite& rewrite, std::span<const int> axes) const {
  Expr position;
  for (int axis : axes) {
    const int64_t extent = original->axes[axis].extent;
    rewrite.axes[axis] = rewrite.compute.add_axis(extent);
    position = position * extent + rewrite.axes[axis];
  }
  return position;
}

ScalarId Convolution::signal_at(Rewrite& rewrite, std::span<const Expr> places) const {
  std::vector<Expr> axes = rewrite.axes;
  ir::Condition exists = rewrite.exists;
  for (size_t i = 0; i < slides.size(); ++i) {
    axes[slides[i].output_axis] = places[i];
    axes[slides[i].tap_axis] = slides[i].is_reversed ? slides[i].taps - 1 : 0;
    exists.require(Expr(slides[i].span() - 1) - places[i]);
  }
  return value_at(*original, signal, rewrite, std::move(axes), exists);
}

ScalarId Convolution::filter_at(Rewrite& rewrite, std::span<const Expr> taps) const {
  std::vector<Expr> axes = rewrite.axes;
  ir::Condition exists = rewrite.exists;
  for (size_t i = 0; i < slides.size(); ++i) {
    const Expr left = Expr(slides[i].taps - 1) - taps[i];
    axes[slides[i].tap_axis] = slides[i].is_reversed ? left : taps[i];
    exists.require(left);
  }
  return value_at(*original, filter, rewrite, std::move(axes), exists);
}

void Convolution::store(Rewrite& rewrite, std::span<const Expr> outputs, ScalarId sum) const {
  std::vector<Expr> axes = rewrite.axes;
  ir::Condition exists = rewrite.exists;
  for (size_t i = 0; i < slides.size(); ++i) {
    axes[slides[i].output_axis] = outputs[i];
    exists.require(Expr(slides[i].outputs - 1) - outputs[i]);
  }
  ir::BodyCopier copy(original->body, rewrite.compute.body, std::move(axes), exists);
  replace_sums(copy, *original, [&](int) { return sum; });
  copy_stores(*original, rewrite.compute, copy);
  for (ir::Store& added : rewrite.compute.stores) added.guard &= exists;
}

ir::Compute finished(const ir::Compute& compute) {
  return merge_axes(change_axes(compute, compute.axes, compute.variables()));
}

bool is_affordable(const Convolution& convolution, double temporary_bytes) {
  constexpr double kAllowedAnyway = 24 << 20;
  return temporary_bytes <= (2 * convolution.bytes) + kAllowedAnyway;
}

Algorithms algorithms_for(const Problem& problem) {
  const ir::Compute& compute = problem.compute;
  if (problem.operands.empty() || compute.volume() < kLeastProducts || compute.sequential_axes() != 0) return {};
  const int signal = problem.operands[0].windows.empty() ? 1 : 0;
  if (problem.operands[signal].windows.empty()) return {};
  const std::vector<Slide> slides = slides_of(problem, signal);
  const char* obstacle = slides.empty()                  ? "they need a stride of 1"
                         : !compute.domain.always()      ? "they need the same taps for every output"
                         : has_irregular_access(compute) ? "they need addresses that do not depend on data"
                                                         : nullptr;
  Algorithms algorithms;
  if (obstacle != nullptr) {
    algorithms.rejected.push_back({"Winograd and FFT", obstacle});
    return algorithms;
  }
  add_winograd(problem, signal, slides, algorithms);
  add_fourier(problem, signal, slides, algorithms);
  return algorithms;
}

}  // namespace steppe::schedule::cpu
