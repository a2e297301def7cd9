// Several axes numbered as one, so that threads and blocks can share them whatever their extents.
#pragma once

#include <vector>

#include "schedule/analysis/blocks.h"

namespace steppe::schedule::gpu {

using index::Condition;

// The widest load or store of one thread.
constexpr int kVectorBytes = 16;

class Space {
 public:
  struct Digit {
    int axis;
    Expr exact;
    int64_t step;
    int64_t count = 0;  // at the typical sizes
  };

  // The first is the fastest. It may reach past its axis.
  void add(Digit digit);
  const std::vector<Digit>& digits() const { return digits_; }
  int64_t size() const { return size_; }
  const Expr& exact_size() const { return exact_size_; }
  int fastest_axis() const { return digits_.empty() ? kNoAxis : digits_[0].axis; }

  // Sets how many values of each digit this many consecutive numbers take, times its step if `in_elements`.
  void cover(int64_t numbers, PerAxis& box, bool in_elements = true) const;

 private:
  std::vector<Digit> digits_;
  int64_t size_ = 1;
  Expr exact_size_ = 1;
};

inline Expr ceil_quotient(const Expr& size, int64_t divisor) { return quotient(size + (divisor - 1), divisor); }
// The largest number that divides each of its terms.
int64_t common_factor(const Expr& expr);

// Of the tiles along those axes of `order` that are in `axes`.
Space space_of(const ir::Compute& flat, std::span<const int> order, AxisSet axes, const PerAxis& tile = {});

}  // namespace steppe::schedule::gpu
