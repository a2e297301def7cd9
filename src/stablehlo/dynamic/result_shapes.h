// The shapes of an op's results, from those of its operands.
#pragma once

#include "stablehlo/op_list.h"

namespace steppe::stablehlo {

using Shape = std::vector<index::Expr>;

// The verifier checks an op only at the sizes of one call. So each of its constraints that holds at those is assumed
// here, which keeps the plan to the sizes where it holds too.
class ShapeRules {
 public:
  explicit ShapeRules(index::Assumptions& assumptions) : assumptions_(assumptions) {}

  // For an op that is not verified yet, so it may throw std::out_of_range. It gives none where the op's types are all
  // that says what they are.
  std::vector<Shape> results_of(const Op& op, const std::vector<Shape>& operands);

  void assume_equal(const index::Expr& left, const index::Expr& right);
  void assume_equal(const Shape& left, const Shape& right);
  void assume_at_most(const index::Expr& size, const index::Expr& limit) { assumptions_.is_not_negative(limit - size); }

 private:
  Shape dot(const Op& op, const Shape& left, const Shape& right);
  Shape convolution(const Op& op, const Shape& input, const Shape& kernel);
  Shape windows(const Op& op, const Shape& input);
  index::Expr window_count(const Op& op, size_t position, const index::Expr& input, const index::Expr& window);
  Shape gather(const Op& op, const Shape& operand, const Shape& indices);
  void scatter(const Op& op, const std::vector<Shape>& operands);
  std::optional<Shape> movement(const Op& op, const std::vector<Shape>& operands);

  index::Assumptions& assumptions_;
};

}  // namespace steppe::stablehlo
