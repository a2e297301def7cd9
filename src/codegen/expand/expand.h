#pragma once

#include "kernel/function.h"

namespace steppe::codegen {

// The optional instructions that a target has.
struct Instructions {
  bool rounding = false;            // floor, ceil and round to even
  bool float16_conversion = false;  // to and from float32
  kernel::DotSet dots = 0;
  int dot_lanes = 0;        // the most sums that those in vectors take; the fewest are 4
  bool scaling = false;     // by powers of two, for vectors of 16 to 64 bytes; these also convert 64-bit integers
  bool fast_paths = false;  // branches are cheap and multiply-adds are fused, as `fast_paths.h` needs
  bool float64 = true;
};

// Rewrites arithmetic into primitive ops, each about one machine instruction or one library call. In the result:
// - kFloorDivide, kSign, kRoundAway, kRsqrt, kNextAfter, integer kPower and float kMinimum and kMaximum
//   are gone, and so are the functions of elementary.h.
// - kReduceLanes is left only as kAnd or kOr of bools.
// - A shift that is too long, a division that would trap and a conversion out of range are undefined.
// - Bool takes only logic, kSelect and kConvert to an integer. bfloat16 is not converted, and float16 only as
//   `available` allows.
// - kAsinh, kAcosh, kLgamma, kPower and kRemainder are mended where the library overflows too early.
kernel::Function expand(const kernel::Function& function, Instructions available);

}  // namespace steppe::codegen
