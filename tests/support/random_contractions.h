// Seeded dots and convolutions. As programs, each is one op whose operands are the two arguments.
#pragma once

#include <optional>
#include <string>

#include "support/dice.h"
#include "support/function_text.h"

namespace steppe::test {

std::string random_convolution(uint64_t seed);
std::string random_float_convolution(uint64_t seed);
std::string random_dot(uint64_t seed);

struct Contraction {
  std::string op;
  Shape lhs, rhs, result;
  std::string attributes;
};

struct ContractionLimits {
  double elements;  // of each tensor
  double multiply_adds;
};

// These take `lhs` if it is given. A convolution's needs two to five dimensions.
Contraction draw_convolution(Dice& dice, const std::optional<Shape>& lhs, ContractionLimits limits);
Contraction draw_dot(Dice& dice, const std::optional<Shape>& lhs, ContractionLimits limits);

}  // namespace steppe::test
