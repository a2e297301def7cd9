// Work that is not generated: sorting, transforms, factorizations and calls back into the user's code.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "base/element_type.h"

namespace steppe {

struct Routine {
  std::string name;
  std::vector<TensorType> operands;
  std::vector<TensorType> results;
  std::vector<int64_t> parameters;
  bool has_effect = false;  // so it runs even if nothing reads its results, and in order with others that have one
};

// Takes dense row-major buffers, none of which overlaps a result. Any number of threads may call it at once.
using RoutineFunction = std::function<void(std::span<const void* const> operands, std::span<void* const> results)>;

}  // namespace steppe
