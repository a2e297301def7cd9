// Random programs with dynamic dimensions, as jax.export writes them.
#pragma once

#include <string>
#include <vector>

#include "steppe/types.h"

namespace steppe::test {

struct DynamicText {
  static constexpr std::int64_t kLargestBatch = 7;
  static constexpr std::int64_t kLargestLength = 45;

  std::string source;
  std::vector<TensorType> arguments;  // with -1 for the batch and -2 for the length

  std::vector<TensorType> arguments_at(std::int64_t batch, std::int64_t length) const;
};

DynamicText random_dynamic_program(std::uint64_t seed);

}  // namespace steppe::test
