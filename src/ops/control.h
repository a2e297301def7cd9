// Loops and choices. Their parts add nodes to the graph as they are called, and may use any tensor made before.
#pragma once

#include "ops/builder.h"

namespace steppe::ops {

using Tensors = std::vector<TensorId>;

// `test` gives a bool from the variables, and `body` their next values. Gives their last values.
Tensors loop(const Builder& builder, const Tensors& first, const std::function<TensorId(const Tensors&)>& test,
             const std::function<Tensors(const Tensors&)>& body, std::optional<int64_t> turns = {});

// `index` is an int32. One that is out of range takes the last branch.
Tensors choose(const Builder& builder, TensorId index, size_t branches, const std::function<Tensors(size_t)>& branch);

// Gives the operands as new tensors, and lets no work move across. It is a call of the routine "barrier", which no
// pass can see into, until `lower_barriers` removes it.
Tensors barrier(const Builder& builder, const Tensors& operands);

}  // namespace steppe::ops
