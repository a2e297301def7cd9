// Spreads the prefetches of a nest's preloads evenly over its loops.
#pragma once

#include "schedule/cpu/tile_body.h"

namespace steppe::schedule::cpu {

class Preloader {
 public:
  // Needs: no loop has been opened.
  explicit Preloader(NestContext& context);

  // For the start of each trip of a loop.
  void on_trip(int axis);

 private:
  Value scaled(Value number, double factor);
  void prefetch(const Preload& preload, Value trip);

  NestContext& context_;
  kernel::Builder& builder_;
  int axis_ = kNoAxis;  // of the loop that prefetches
  int64_t period_ = 1;  // in its trips; a power of two
  double turns_ = 1;
  Value trips_ = 0;
};

}  // namespace steppe::schedule::cpu
