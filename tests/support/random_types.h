#pragma once

#include "support/dice.h"
#include "support/function_text.h"

namespace steppe::test {

// Any type, with float32 the most likely.
ElementType random_element_type(Dice& dice);
ElementType random_float_type(Dice& dice);

// A type that holds every value of `type`, for sums to be kept in. It may be `type` itself.
ElementType wider_type(ElementType type);

// Mostly small, often next to a multiple of a vector's lanes, now and then a few hundred, and rarely 0.
int64_t random_extent(Dice& dice);

int64_t random_divisor(Dice& dice, int64_t number);

// Element i is values[positions[i]].
Shape gather(const Shape& values, const std::vector<int64_t>& positions);
// The reverse, for a permutation.
Shape scatter(const Shape& values, const std::vector<int64_t>& positions);

}  // namespace steppe::test
