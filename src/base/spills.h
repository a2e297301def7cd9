#pragma once

#include <cstdint>

namespace steppe {

// The instructions in a function's innermost loops that move a register to or from the stack.
struct Spills {
  std::uint32_t vector = 0;
  std::uint32_t scalar = 0;
};

}  // namespace steppe
