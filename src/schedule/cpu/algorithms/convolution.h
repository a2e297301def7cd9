// A flat compute, seen as a filter that slides over a signal.
#pragma once

#include "base/arithmetic.h"
#include "schedule/cpu/algorithms/algorithm.h"

namespace steppe::schedule::cpu {

inline int64_t count_of(std::span<const int64_t> shape) { return static_cast<int64_t>(volume(shape)); }

// An output axis and a reduction axis that reach the signal only through output + dilation * tap.
struct Slide {
  int output_axis = 0;
  int tap_axis = 0;
  int64_t outputs = 1;
  int64_t taps = 1;
  int64_t dilation = 1;
  bool is_reversed = false;  // the tap counts down along the axis

  int64_t span() const { return outputs + (dilation * (taps - 1)); }
};

// A compute under construction, and where it stands on the axes of the original.
struct Rewrite {
  ir::Compute compute;
  std::vector<ir::Expr> axes;
  ir::Condition exists;  // elsewhere operands are zero and nothing is stored
};

struct Convolution {
  // Axes of windows that are not among `slides` count as batch and channels.
  Convolution(const Problem& problem, int signal_operand, std::vector<Slide> chosen);

  int64_t extent_of(std::span<const int> axes) const;
  Rewrite start() const;
  // Adds these axes to the rewrite, and gives their row-major position.
  ir::Expr walk(Rewrite& rewrite, std::span<const int> axes) const;

  // Each takes one position for each slide. A tap counts in the direction of the signal.
  ir::ScalarId signal_at(Rewrite& rewrite, std::span<const ir::Expr> places) const;
  ir::ScalarId filter_at(Rewrite& rewrite, std::span<const ir::Expr> taps) const;
  // Adds the original's stores, with all that is fused into them.
  void store(Rewrite& rewrite, std::span<const ir::Expr> outputs, ir::ScalarId sum) const;

  const ir::Compute* original;
  kernel::CpuTarget target;
  double bytes;
  ir::ScalarId signal;
  ir::ScalarId filter;
  ElementType type;
  bool has_fixed_filter = false;  // so that it is transformed once
  std::vector<Slide> slides;
  // Each outermost first.
  std::vector<int> batch;     // outputs that only the signal varies with
  std::vector<int> features;  // only the filter
  std::vector<int> groups;    // both
  std::vector<int> channels;  // the other reductions
};

// Merges the axes that walk as one, as flattening does.
ir::Compute finished(const ir::Compute& compute);

// Whether temporaries of this size are in proportion to the convolution's own tensors.
bool is_affordable(const Convolution& convolution, double temporary_bytes);

// Each adds what applies and what does not. `slides` have stride 1, outermost first.
void add_winograd(const Problem& problem, int signal_operand, const std::vector<Slide>& slides, Algorithms& to);
void add_fourier(const Problem& problem, int signal_operand, const std::vector<Slide>& slides, Algorithms& to);

}  // namespace steppe::schedule::cpu
