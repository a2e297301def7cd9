// For the bfloat16 dot instruction with the lanes along any axis: two neighbouring terms become one 32-bit word.
#pragma once

#include <optional>

#include "ir/compute.h"

namespace steppe::schedule::cpu {

struct PairWords {
  ir::Compute compute;
  int axis = 0;  // that was halved
};

// The same sum over half of one reduction axis. Its factors are float32 in name only: each holds the bits of two
// bfloat16 values, and their "product" stands for the sum of two. `narrow` are the original's factors, before they are
// widened. Zeros fill the axis up to equal steps of at most `depth` words. Gives nothing if no axis suits.
std::optional<PairWords> in_pair_words(const ir::Compute& flat, std::span<const ir::ScalarId> narrow,
                                       ir::AxisSet in_windows, int64_t depth);

}  // namespace steppe::schedule::cpu
