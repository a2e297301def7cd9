// Where sizes vary, the graph is the program for the largest ones. What lies past a tensor's size is then some value
// that reaches no element within a size, since the terms of each reduction end there. So a pass that is right for fixed
// sizes stays right, and only these functions find out how far each axis has to run.
#pragma once

#include "ir/graph.h"

namespace steppe::ir {

// Whether a size that varies is in its indices or conditions, or in a tensor that it touches.
bool has_varying_sizes(const Graph& graph, const Compute& compute);

// For each axis, the end of the points that store within a tensor or add a term. Where unsure it gives the extent.
std::vector<Expr> axis_sizes(const Graph& graph, const Compute& compute);

// With those as the sizes of its axes, less the margins that they prove, and with a guard wherever they do not keep an
// access within its tensor. May throw FixedSizesNeeded.
Compute with_axis_sizes(const Graph& graph, const Compute& compute);

}  // namespace steppe::ir
