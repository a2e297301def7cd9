#pragma once

#include "ir/graph.h"

namespace steppe::optimize {

// A new tensor over some axes of a compute, under construction.
class Table {
 public:
  // `summed` become the table's reduction axes.
  Table(const ir::Compute& original, ir::AxisSet kept, ir::AxisSet summed = 0);

  ir::Compute& compute() { return compute_; }
  // From the original's body into the table's.
  ir::BodyCopier copier() { return {original_.body, compute_.body, axes_}; }
  // Where the original finds its element.
  const std::vector<ir::Expr>& indices() const { return indices_; }

  ir::TensorId finish(ir::Graph& graph, ir::ScalarId value);

 private:
  const ir::Compute& original_;
  ir::Compute compute_;
  std::vector<ir::Expr> axes_;
  std::vector<ir::Expr> indices_;
};

// In elements: small, or a fraction of the largest tensor that the compute touches anyway.
double largest_table(const ir::Graph& graph, const ir::Compute& compute);

}  // namespace steppe::optimize
