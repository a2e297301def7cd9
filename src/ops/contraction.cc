#include "ops/contraction.h"

#include <algorithm>
#include <array>

#include "base/arithmetic.h"
#include "ops/movement.h"

namespace steppe::ops {
namespace {

ElementType accumulation_type(ElementType result, ElementType lhs, ElementType rhs) {
  if (is_float(result)) {
    const bool is_wide = std::ranges::count(std::array{result, lhs, rhs}, ElementType::kFloat64) != 0;
    return is_wide ? ElementType::kFloat64 : ElementType::kFloat32;
  }
  // Narrow integers wrap to the same bits, and have no good vector multiplication.
  return is_integer(result) && size_of(result) < 4 ? ElementType::kInt32 : result;
}

ScalarId sum_of_products(Compute& compute, ScalarId lhs, ScalarId rhs, ElementType result) {
  Body& body = compute.body;
  const ElementType type = accumulation_type(result, body[lhs].type, body[rhs].type);
  const auto widen = [&](ScalarId value) {
    return body.convert(is_float(result) ? value : body.convert(value, result), type);
  };
  const ScalarId product = body.apply(ScalarOp::kMultiply, {widen(lhs), widen(rhs)});
  return body.convert(compute.reduce(ScalarOp::kAdd, product), result);
}

TensorId zeros(const Builder& builder, const Type& type) {
  return builder.define(type, [&](Compute& compute, const auto&) { return compute.body.constant(type.element, 0); });
}

WindowExtents extents_of(const Convolution& op, size_t window, const Type& input, const Type& kernel,
                         const Type& result) {
  return {input.shape[op.input.spatial[window]], kernel.shape[op.kernel.spatial[window]],
          result.shape[op.output.spatial[window]]};
}

// Where dilations leave outputs without terms, computes the others side by side, and then spreads them out.
std::optional<TensorId> without_gaps(const Builder& builder, const Type& result, TensorId input, TensorId kernel,
                                     const Convolution& op) {
  Convolution dense = op;
  Type dense_type = result;
  std::vector<Expr> low(result.shape.size());
  std::vector<int64_t> interior(result.shape.size());
  for (size_t i = 0; i < op.windows.size(); ++i) {
    const int64_t dimension = op.output.spatial[i];
    if (!result.size(dimension).is_constant()) continue;
    Window& window = dense.windows[i];
    const WindowExtents extents =
        extents_of(op, i, builder.graph.type_of(input), builder.graph.type_of(kernel), result);
    const auto [first, step] = spacing_of(window, extents);
    window.padding_low -= first * window.stride;
    window.stride *= step;
    dense_type = dense_type.with_size(dimension, ceil_div(extents.output - first, step));
    low[dimension] = first;
    interior[dimension] = step - 1;
  }
  if (dense_type == result) return std::nullopt;
  const TensorId sums = convolution(builder, dense_type, input, kernel, dense);
  return pad(builder, result, sums, zeros(builder, {result.element, {}}), low, interior);
}

}  // namespace

TensorId dot(const Builder& builder, const Type& result, TensorId lhs, TensorId rhs, const Dot& op) {
  return builder.define(result, [&](Compute& compute, const std::vector<Expr>& output) {
    compute.allows_tf32 = op.allows_tf32;
    std::vector<Expr> contracted;
    for (int64_t dimension : op.lhs_contracting) {
      contracted.push_back(compute.add_axis(builder.shape_of(lhs)[dimension], true));
      if (const Expr size = builder.size_of(lhs, dimension); !size.is_constant())
        compute.domain &= Condition::within(contracted.back(), size);
    }
    size_t next_free = op.lhs_batch.size();
    const auto load = [&](TensorId operand, Integers batch, Integers contracting) {
      std::vector<Expr> indices;
      for (int64_t dimension = 0; dimension < std::ssize(builder.shape_of(operand)); ++dimension) {
        if (const auto found = std::ranges::find(batch, dimension); found != batch.end()) {
          indices.push_back(output[found - batch.begin()]);
        } else if (const auto summed = std::ranges::find(contracting, dimension); summed != contracting.end()) {
          indices.push_back(contracted[summed - contracting.begin()]);
        } else {
          indices.push_back(output[next_free++]);
        }
      }
      return builder.graph.load(compute, operand, indices);
    };
    const ScalarId left = load(lhs, op.lhs_batch, op.lhs_contracting);
    const ScalarId right = load(rhs, op.rhs_batch, op.rhs_contracting);
    return sum_of_products(compute, left, right, result.element);
  });
}

TensorId convolution(const Builder& builder, const Type& result, TensorId input, TensorId kernel,
                     const Convolution& op) {
  const Type input_type = builder.graph.type_of(input);
  const Type kernel_type = builder.graph.type_of(kernel);
  if (result.element_count() == 0 || input_type.element_count() == 0 || kernel_type.element_count() == 0)
    return zeros(builder, result);
  if (const std::optional<TensorId> spread = without_gaps(builder, result, input, kernel, op)) return *spread;
  const int64_t groups = op.feature_groups * op.batch_groups;
  if (groups > 1) builder.fixed(result.size(op.output.feature), "the features of a group");
  if (op.batch_groups > 1) builder.fixed(result.size(op.output.batch), "the batch of a group");
  if (op.feature_groups > 1) builder.fixed(kernel_type.size(op.kernel.feature), "the channels of a group");
  const int64_t batches = result.shape[op.output.batch];
  const int64_t features = result.shape[op.output.feature] / groups;
  const int64_t channels = kernel_type.shape[op.kernel.feature];

  Compute compute = builder.start();
  const Expr batch = compute.add_axis(batches);
  const Expr group = compute.add_axis(groups);
  const Expr feature = group * features + compute.add_axis(features);
  const Expr channel = compute.add_axis(channels, true);
  compute.domain &= Condition::within(channel, kernel_type.size(op.kernel.feature));

  std::vector<Expr> at_input(result.shape.size());
  std::vector<Expr> at_kernel(result.shape.size());
  ir::Store store{.tensor = builder.graph.add_tensor(result), .indices = std::vector<Expr>(result.shape.size())};
  at_input[op.input.batch] = batch + group * (op.batch_groups > 1 ? batches : 0);
  at_input[op.input.feature] = channel + group * (op.feature_groups > 1 ? channels : 0);
  at_kernel[op.kernel.batch] = feature;
  at_kernel[op.kernel.feature] = channel;
  store.indices[op.output.batch] = batch;
  store.indices[op.output.feature] = feature;

  Condition in_input;
  Condition in_kernel;
  for (size_t i = 0; i < op.windows.size(); ++i) {
    const WindowExtents extents = extents_of(op, i, input_type, kernel_type, result);
    const Expr taps = kernel_type.size(op.kernel.spatial[i]);
    if (op.windows[i].reversed) builder.fixed(taps, "a reversed kernel");
    const WindowIndices indices = add_window_axes(compute, op.windows[i], extents);
    at_input[op.input.spatial[i]] = indices.input;
    at_kernel[op.kernel.spatial[i]] = indices.kernel;
    store.indices[op.output.spatial[i]] = indices.output;
    in_input &= Condition::within(indices.input, input_type.size(op.input.spatial[i]));
    in_kernel &= Condition::within(indices.kernel, taps);
    store.guard &= Condition::within(indices.output, extents.output);
  }
  // A tap that does not exist must not become a zero: an infinite input times it would be NaN.
  compute.domain &= in_kernel;
  if (in_input.never()) compute.domain.require(-1);
  compute.unpadded = in_input;
  compute.is_convolution = true;
  compute.allows_tf32 = op.allows_tf32;
  compute.may_transform = is_float(result.element) && !op.has_highest_precision;

  const ScalarId left = builder.graph.load(compute, input, at_input, in_input);
  const ScalarId right = builder.graph.load(compute, kernel, at_kernel, in_kernel);
  store.value = sum_of_products(compute, left, right, result.element);
  compute.stores.push_back(store);
  builder.graph.add(compute);
  return store.tensor;
}

}  // namespace steppe::ops
