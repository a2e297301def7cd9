#pragma once

#include <atomic>
#include <cstddef>

#include "base/interrupt.h"

namespace steppe {

// Hands the numbers below `count` to the threads that drain it. If one of them fails, the others get no more.
class Jobs {
 public:
  explicit Jobs(std::size_t count) : count_(count) {}

  bool are_taken() const { return next_ >= count_; }

  template <typename Function>
  void drain(const Function& function) {
    try {
      for (std::size_t i = next_++; i < count_; i = next_++) {
        check_interrupt();
        function(i);
      }
    } catch (...) {
      next_ = count_;
      throw;
    }
  }

 private:
  std::size_t count_;
  std::atomic<std::size_t> next_ = 0;
};

}  // namespace steppe
