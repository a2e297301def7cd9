// Works out the small tensors of integers that a program computes from its sizes, such as a reshape's new shape.
#pragma once

#include <optional>
#include <unordered_map>

#include "stablehlo/op_list.h"

namespace steppe::stablehlo {

// Only what is asked for is worked out, since each comparison narrows the sizes that the plan serves.
class SizeValues {
 public:
  using Elements = std::vector<index::Expr>;  // in row-major order; a bool is 0 or 1

  SizeValues(const Function& function, index::Assumptions& assumptions)
      : function_(function), assumptions_(assumptions) {}

  // For each op of the function, once its types are settled.
  void note(const Op& op);
  // Null unless it gives a few integers.
  const Op* definition_of(ValueId value) const;
  // Nothing if it depends on data.
  std::optional<Elements> of(ValueId value, int depth = 0);

 private:
  std::optional<Elements> evaluate(const Op& op, int depth);
  std::optional<Elements> move(const Op& op, int depth);
  std::optional<index::Expr> apply(const Op& op, const Elements& x);
  std::optional<index::Expr> divide(const index::Expr& dividend, const index::Expr& divisor);
  bool compare(const std::string& direction, const index::Expr& left, const index::Expr& right);

  const Function& function_;
  index::Assumptions& assumptions_;
  std::unordered_map<ValueId, Op> definitions_;
  std::unordered_map<ValueId, std::optional<Elements>> known_;
};

}  // namespace steppe::stablehlo
