// Interval analysis of scalars. It follows float arithmetic too, since indices are often rounded coordinates.
#pragma once

#include "ir/graph.h"

namespace steppe::ir {

Interval whole_range(ElementType type);
bool fits(const Interval& values, ElementType integer_type);
// Of one element with these bits.
Interval exactly(ElementType type, uint64_t bits);
Interval hull(const Interval& first, const Interval& second);

// Of an op's result in `type`. Where it is unsure it gives the whole range.
Interval range_of(ScalarOp op, ElementType type, std::span<const Interval> operands);

// The ranges of a compute's scalars, wherever the accesses that need them are made. The body may grow meanwhile.
class Ranges {
 public:
  Ranges(const Graph& graph, const Compute& compute) : graph_(graph), compute_(compute) {}

  Interval operator[](ScalarId id);

 private:
  Interval infer(const Scalar& scalar);
  Interval of_reduction(const Scalar& scalar);

  const Graph& graph_;
  const Compute& compute_;
  std::vector<std::optional<Interval>> known_;
};

}  // namespace steppe::ir
