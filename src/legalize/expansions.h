// Ops written in terms of others. Each takes the op, its operands and its results' types, and gives the results.
#pragma once

#include "legalize/builder.h"

namespace steppe::legalize {

struct Site {
  Builder& builder;
  const Op& op;
  Values operands;
  Types results;
};

Values expand_base_two(const Site& site);
Values expand_bitcast(const Site& site);

Values expand_rng_bit_generator(const Site& site);
Values expand_rng(const Site& site);

}  // namespace steppe::legalize
