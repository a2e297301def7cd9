// Work that needs only frozen arguments is done once, and its results are kept for all calls.
#pragma once

#include "ir/graph.h"
#include "schedule/analysis/machine.h"

namespace steppe::schedule {

// Marks the tensors that follow from fixed ones, and puts their nodes first. Gives each contraction its fixed weights
// as a register tile reads them. Needs: layouts chosen.
ir::Graph separate_fixed_work(ir::Graph graph, const Machine& machine);

// Whether it reads nothing but fixed tensors and constants, and at least one of the former.
bool needs_only_fixed(const ir::Graph& graph, std::span<const ir::TensorId> reads);

}  // namespace steppe::schedule
