// Matrix registers as variables, so that any processor can run a plan that was made for them.
#pragma once

#include <array>

#include "kernel/builder.h"

namespace steppe::codegen {

class MatrixVariables {
 public:
  using AddPairProducts = std::function<kernel::Value(const kernel::Instruction&)>;

  MatrixVariables(kernel::Builder& builder, AddPairProducts add_pair_products)
      : builder_(builder), add_pair_products_(std::move(add_pair_products)) {}

  // Gives false for an instruction that is not about matrices.
  bool expand(const kernel::Instruction& instruction);

 private:
  void declare(kernel::MatrixShape shape);
  void access(const kernel::Instruction& instruction);
  void multiply(int64_t sums, int64_t left, int64_t right);

  kernel::Builder& builder_;
  AddPairProducts add_pair_products_;
  kernel::MatrixShape shape_;
  // A vector for each row, but on the left a scalar for each word.
  std::array<std::vector<kernel::Value>, kernel::kMatrices> variables_;
};

}  // namespace steppe::codegen
