#include "ops/window.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <optional>

#include "base/arithmetic.h"

namespace steppe::ops {
namespace {

using ir::Expr;

// The window's equation, solved for one of tap and input in terms of the other, which is summed over:
// divisor * derived = per_output * output + per_summed * summed + offset.
struct Equation {
  int64_t divisor;
  int64_t per_output;
  int64_t per_summed;
  int64_t offset;
  int64_t summed_extent;
};

Equation equation_over_taps(const Window& window, const WindowExtents& extents) {
  return {window.input_dilation, window.stride, window.kernel_dilation, -window.padding_low, extents.kernel};
}

// All integer solutions, as an affine image of a box:
//   output = first_output + period * q + output_per_phase * phase + gap, where only gap 0 has terms
//   summed = first_summed + summed_per_phase * phase + summed_per_tap * tap
struct Lattice {
  int64_t first_output = 0;
  int64_t period = 1;
  int64_t periods = 1;
  int64_t output_per_phase = 0;
  int64_t phases = 1;
  int64_t gaps = 1;
  int64_t first_summed = 0;
  int64_t summed_per_phase = 0;
  int64_t summed_per_tap = 1;
  int64_t taps = 0;

  double points() const { return volume(std::array{periods, phases, taps}); }
};

// The x in [0, modulus) with factor * x = target, if factor and modulus are coprime.
int64_t divide_modulo(int64_t target, int64_t factor, int64_t modulus) {
  return floor_mod(floor_mod(target, modulus) * bezout(floor_mod(factor, modulus), modulus).x, modulus);
}

// Gives nothing if there is no solution, or the numbers could overflow.
std::optional<Lattice> solve(const Equation& equation, int64_t outputs) {
  constexpr int64_t kLargestStep = 1 << 20;
  const auto [divisor, per_output, per_summed, offset, summed_extent] = equation;
  if (std::max({divisor, std::abs(per_output), per_summed}) > kLargestStep) return std::nullopt;

  // Only the outputs start + gaps * m have terms.
  const int64_t shared = std::gcd(per_summed, divisor);
  const int64_t common = std::gcd(per_output, shared);
  if (offset % common != 0) return std::nullopt;
  const int64_t gaps = shared / common;
  const int64_t start = divide_modulo(-offset / common, per_output / common, gaps);

  // Those of m have summed = at_start + per_m * m, modulo the step.
  const int64_t step = divisor / shared;
  const int64_t at_start = divide_modulo(-((per_output * start) + offset) / shared, per_summed / shared, step);
  const int64_t per_m = divide_modulo(-per_output / common, per_summed / shared, step);

  // Number the phases by their first tap, so that no tap lies before the start.
  const int64_t per_phase = std::gcd(per_m, step);
  const int64_t phases = step / per_phase;
  int64_t m_per_phase = divide_modulo(1, per_m / per_phase, phases);
  if (2 * m_per_phase > phases) m_per_phase -= phases;
  const auto lattice_from = [&](int64_t first_phase) {
    const int64_t first_m = m_per_phase * (first_phase - (at_start / per_phase));
    const int64_t last_m = first_m + (m_per_phase * (phases - 1));
    const int64_t first_q = ceil_div(floor_div(-start, gaps) - std::max(first_m, last_m), phases);
    const int64_t last_q = floor_div(floor_div(outputs - 1 - start, gaps) - std::min(first_m, last_m), phases);
    const int64_t first_summed = (at_start % per_phase) + (first_phase * per_phase);
    return Lattice{.first_output = start + (gaps * (first_m + (phases * first_q))),
                   .period = gaps * phases,
                   .periods = last_q - first_q + 1,
                   .output_per_phase = gaps * m_per_phase,
                   .phases = phases,
                   .gaps = gaps,
                   .first_summed = first_summed,
                   .summed_per_phase = per_phase,
                   .summed_per_tap = step,
                   .taps = std::max<int64_t>(0, ceil_div(summed_extent - first_summed, step))};
  };
  // Phases that lack their last tap may lack a first one instead, if that saves one of few periods.
  constexpr int64_t kMostShifts = 8;
  constexpr int64_t kFewPeriods = 100;
  Lattice best = lattice_from(0);
  for (int64_t shift = 1; shift < std::min(phases, kMostShifts) && best.periods < kFewPeriods; ++shift) {
    if (const Lattice other = lattice_from(-shift); other.points() < best.points()) best = other;
  }
  return best;
}

struct Solution {
  Expr output;
  Expr summed;
  Expr derived;
};

Solution add_lattice_axes(ir::Compute& compute, const Equation& equation, const Lattice& lattice) {
  const Expr q = compute.add_axis(lattice.periods);
  Expr phase = compute.add_axis(lattice.phases);
  // The output should ascend along its axes.
  if (lattice.output_per_phase < 0) phase = Expr(lattice.phases - 1) - phase;
  const Expr gap = compute.add_axis(lattice.gaps);
  const Expr tap = compute.add_axis(lattice.taps, true);
  const Expr output = q * lattice.period + phase * lattice.output_per_phase + lattice.first_output;
  const Expr summed = tap * lattice.summed_per_tap + phase * lattice.summed_per_phase + lattice.first_summed;
  compute.domain.require(-gap);
  compute.domain.require(summed);
  compute.domain.require(Expr(equation.summed_extent - 1) - summed);
  const Expr multiple = output * equation.per_output + summed * equation.per_summed + equation.offset;
  return {output + gap, summed, quotient(multiple, equation.divisor)};
}

// Tests each tap. This is the least work only when the outputs are fewer than the phases.
Solution add_testing_axes(ir::Compute& compute, const Equation& equation, int64_t outputs) {
  const Expr output = compute.add_axis(outputs);
  const Expr summed = compute.add_axis(equation.summed_extent, true);
  const Expr multiple = output * equation.per_output + summed * equation.per_summed + equation.offset;
  compute.domain.require(-remainder(multiple, equation.divisor));
  return {output, summed, quotient(multiple, equation.divisor)};
}

}  // namespace

Spacing spacing_of(Window window, const WindowExtents& extents) {
  // A single tap has any dilation.
  if (extents.kernel == 1) window.kernel_dilation = window.input_dilation;
  const std::optional<Lattice> lattice = solve(equation_over_taps(window, extents), extents.output);
  if (!lattice || lattice->gaps >= extents.output) return {};
  return {floor_mod(lattice->first_output, lattice->gaps), lattice->gaps};
}

WindowIndices add_window_axes(ir::Compute& compute, const Window& window, const WindowExtents& extents) {
  const Equation over_taps = equation_over_taps(window, extents);
  const Equation over_input{window.kernel_dilation, -window.stride, window.input_dilation, window.padding_low,
                            extents.input};
  const std::optional<Lattice> by_taps = solve(over_taps, extents.output);
  const std::optional<Lattice> by_input = solve(over_input, extents.output);

  // Summing over taps is simpler to schedule: its edges may be padded with zeros.
  const double input_handicap = window.input_dilation > 1 ? 1 : 2;
  // The test needs a division and a mask for each term.
  const double testing = 4 * volume(std::array{extents.output, extents.kernel});
  const double taps_cost = by_taps ? by_taps->points() + static_cast<double>(by_taps->gaps - 1) : testing;
  const double input_cost =
      by_input ? input_handicap * (by_input->points() + static_cast<double>(by_input->gaps - 1)) : testing;

  WindowIndices indices;
  if (input_cost < std::min(taps_cost, testing)) {
    const Solution solution = add_lattice_axes(compute, over_input, *by_input);
    indices = {solution.summed, solution.derived, solution.output};
  } else {
    const Solution solution = taps_cost < testing ? add_lattice_axes(compute, over_taps, *by_taps)
                                                  : add_testing_axes(compute, over_taps, extents.output);
    indices = {solution.derived, solution.summed, solution.output};
  }
  if (window.reversed) indices.kernel = Expr(extents.kernel - 1) - indices.kernel;
  return indices;
}

}  // namespace steppe::ops
