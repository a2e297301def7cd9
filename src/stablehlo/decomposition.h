#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "stablehlo/op_checker.h"

namespace steppe::stablehlo {

// Writes the op under verification in terms of others, which are verified in turn.
class Decomposition {
 public:
  using Integers = std::vector<int64_t>;

  explicit Decomposition(OpChecker& checker) : checker_(checker) {}

  ValueId operand(size_t index) const { return checker_.op().operands[index]; }
  TensorType type_of(ValueId value) const { return checker_.type_of(value); }

  ValueId constant(const Literal& literal);
  ValueId iota(const TensorType& type, int64_t axis);
  ValueId convert(ValueId x, ElementType element);
  ValueId broadcast(ValueId x, const Integers& shape, const Integers& axes);
  ValueId compare(std::string_view direction, ValueId x, ValueId y);
  ValueId sum(ValueId x, const Integers& axes);

  // An elementwise op, whose result has the type of its last operand.
  ValueId apply(std::string_view name, const std::vector<ValueId>& operands);

  // The op becomes the identity of these.
  void finish(std::vector<ValueId> results);

 private:
  OpChecker& checker_;
};

}  // namespace steppe::stablehlo
