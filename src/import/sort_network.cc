#include "import/sort_network.h"

#include <limits>

#include "base/arithmetic.h"
#include "ops/movement.h"

namespace steppe::import {
namespace {

using ir::Expr;
using ir::ScalarId;
using ir::TensorId;
using Tensors = std::vector<TensorId>;

// In each block of 2 * `half` elements, orders each element of the first half with one of the second: the one at the
// same place, or at the mirrored one. The last tensor has the elements' first positions.
Tensors exchange(const ops::Builder& builder, const Tensors& tensors, int64_t dimension, int64_t half, bool mirrored,
                 const Comparator& comparator) {
  const std::vector<int64_t>& shape = builder.shape_of(tensors[0]);
  const int64_t length = shape[dimension];
  ir::Compute compute = builder.start();
  std::vector<Expr> low = compute.add_axes(std::span(shape).first(dimension));
  const Expr block = compute.add_axis(ceil_div(length, 2 * half)) * (2 * half);
  const Expr offset = compute.add_axis(half);
  low.push_back(block + offset);
  for (const Expr& index : compute.add_axes(std::span(shape).subspan(dimension + 1))) low.push_back(index);
  std::vector<Expr> high = low;
  high[dimension] = block + half + (mirrored ? half - 1 - offset : offset);
  const auto has_low = ir::Condition::within(low[dimension], length);
  const auto has_high = ir::Condition::within(high[dimension], length);

  std::vector<ScalarId> lows;
  std::vector<ScalarId> highs;
  for (TensorId tensor : tensors) {
    lows.push_back(builder.graph.load(compute, tensor, low, has_low));
    highs.push_back(builder.graph.load(compute, tensor, high, has_high));
  }
  const auto choose = [&](ScalarId test, ScalarId yes, ScalarId no) {
    return compute.body.apply(ScalarOp::kSelect, {test, yes, no});
  };
  // As in a merge, the later element overtakes the earlier only if the comparator says so.
  const ScalarId high_is_earlier = compute.body.apply(ScalarOp::kLess, {highs.back(), lows.back()});
  std::vector<ScalarId> arguments;
  for (size_t i = 0; i + 1 < tensors.size(); ++i) {
    arguments.push_back(choose(high_is_earlier, lows[i], highs[i]));
    arguments.push_back(choose(high_is_earlier, highs[i], lows[i]));
  }
  const ScalarId overtakes = comparator(compute, arguments);
  const ScalarId misplaced = compute.body.apply(ScalarOp::kXor, {overtakes, high_is_earlier});
  const ScalarId swaps = compute.body.zero_unless(has_high, misplaced);

  Tensors results;
  for (size_t i = 0; i < tensors.size(); ++i) {
    results.push_back(builder.graph.add_tensor(builder.graph.type_of(tensors[i])));
    compute.stores.push_back({results[i], low, has_low, choose(swaps, highs[i], lows[i])});
    compute.stores.push_back({results[i], high, has_high, choose(swaps, lows[i], highs[i])});
  }
  builder.graph.add(compute);
  return results;
}

}  // namespace

Tensors sort_by_network(const ops::Builder& builder, std::span<const TensorId> inputs, int64_t dimension,
                        const Comparator& comparator) {
  const int64_t length = builder.shape_of(inputs[0])[dimension];
  const bool is_long = length > std::numeric_limits<std::int32_t>::max();
  const TensorType positions{is_long ? ElementType::kInt64 : ElementType::kInt32, builder.shape_of(inputs[0])};
  Tensors tensors(inputs.begin(), inputs.end());
  tensors.push_back(ops::iota(builder, positions, dimension));
  // Every exchange moves the lesser element down, so elements past the end can be thought of as the greatest.
  for (int64_t run = 1; run < length; run *= 2) {
    for (int64_t half = run; half > 0; half /= 2) {
      tensors = exchange(builder, tensors, dimension, half, half == run, comparator);
    }
  }
  return tensors;
}

}  // namespace steppe::import
