// Matrix registers as variables, so that any processor can run a plan that was made for them.
#pragma once

#include <array>

#include "kernel/builder.h"

namespace steppe::codegen {

class MatrixVariables {
 public:
  using AddDot = std::function<kernel::Value(const kernel::Instruction&)>;

  MatrixVariables(kernel::Builder& builder, AddDot add_dot) : builder_(builder), add_dot_(std::move(add_dot)) {}

  // Gives false for an instruction that is not about matrices.
  bool expand(const kernel::Instruction& instruction);

 private:
  kernel::Type row_type() const { return {row_of(dot_).sum, kernel::kMatrixSide}; }
  void declare(kernel::MatrixShape shape, kernel::Dot dot);
  void access(const kernel::Instruction& instruction);
  void multiply(int64_t sums, int64_t left, int64_t right);

  kernel::Builder& builder_;
  AddDot add_dot_;
  kernel::MatrixShape shape_;
  kernel::Dot dot_{};
  // A vector for each row, but on the left a scalar for each word.
  std::array<std::vector<kernel::Value>, kernel::kMatrices> variables_;
};

}  // namespace steppe::codegen
