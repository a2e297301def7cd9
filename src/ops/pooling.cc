#include "ops/pooling.h"

#include <algorithm>
#include <utility>

#include "ops/elementwise.h"

namespace steppe::ops {
namespace {

using enum ScalarOp;

// Past this size, one dimension at a time does fewer than half as many steps, which pays for the tensor between.
constexpr int64_t kLargestJointWindow = 25;

bool is_identity(const PoolingWindow& window, const Expr& input, const Expr& output) {
  return window.size == 1 && window.stride == 1 && window.padding == 0 && window.input_dilation == 1 && input == output;
}

void require_fixed(const Builder& builder, std::span<const PoolingWindow> windows) {
  for (const PoolingWindow& window : windows) {
    builder.fixed(window.size, "its window");
    builder.fixed(window.padding, "its padding");
  }
}

struct WindowElement : ReducedElement {
  Expr tap;  // counted in row-major order
};

WindowElement add_axes(Compute& compute, std::span<const PoolingWindow> windows, const Type& from, Integers output) {
  const std::vector<int64_t>& input = from.shape;
  WindowElement element;
  for (size_t i = 0; i < windows.size(); ++i) {
    const WindowIndices indices =
        add_window_axes(compute, windows[i], {std::max<int64_t>(1, input[i]), windows[i].size.offset(), output[i]});
    element.in_inputs.push_back(indices.input);
    element.in_results.push_back(indices.output);
    element.exists &=
        Condition::within(indices.input, from.size(i)) & Condition::within(indices.kernel, windows[i].size);
    element.has_result &= Condition::within(indices.output, output[i]);
    element.tap = element.tap * windows[i].size + indices.kernel;
    if (input[i] == 0) element.exists.require(-1);
  }
  return element;
}

// For each window, the tap that is picked, or -1 if it holds only padding.
TensorId pick_taps(const Builder& builder, TensorId operand, const RegionFunction& keeps_first,
                   std::span<const PoolingWindow> windows, const Type& result) {
  Compute compute = builder.start();
  Body& body = compute.body;
  const WindowElement element = add_axes(compute, windows, builder.graph.type_of(operand), result.shape);
  compute.domain &= element.exists;
  const ScalarId none = body.number(result.element, -1);
  const ScalarId tap = body.convert(body.index_value(element.tap), result.element);
  ScalarId picked = body.apply(kSelect, {body.holds(compute.domain), tap, none});
  if (compute.reduction_axes() != 0 && !compute.domain.never()) {
    const ScalarId value = builder.graph.load(compute, operand, element.in_inputs, element.exists);
    picked = body.reduced(0, result.element);
    const ScalarId best = body.reduced(1, body[value].type);
    const ScalarId keeps =
        body.apply(kAnd, {body.apply(kLess, {none, picked}), keeps_first(compute, {best, value})[0]});
    compute.reductions.push_back({std::nullopt, body.apply(kSelect, {keeps, picked, tap}), none});
    compute.reductions.push_back(
        {std::nullopt, body.apply(kSelect, {keeps, best, value}), body.constant(body[value].type, 0)});
  }
  return builder.graph.define(result, compute, element.in_results, picked);
}

// The first dimension that has a window alone, and then the others. Gives nothing if that would not pay.
std::optional<std::vector<TensorId>> reduce_separately(const Builder& builder, const Reduce& op,
                                                       std::span<const PoolingWindow> windows) {
  const auto overlap = [](const PoolingWindow& window) {
    return static_cast<double>(window.size.offset()) / static_cast<double>(window.stride * window.input_dilation);
  };
  double joint = 1;
  for (const PoolingWindow& window : windows) joint *= overlap(window);
  const auto overlaps = [&](const PoolingWindow& window) { return overlap(window) > 1; };
  if (!op.combiners || joint <= kLargestJointWindow || std::ranges::count_if(windows, overlaps) < 2)
    return std::nullopt;
  const size_t dimension = std::ranges::find_if(windows, overlaps) - windows.begin();

  Reduce first = op;
  std::vector<TensorId> identities;
  for (size_t i = 0; i < op.results.size(); ++i) {
    // Elements must be rounded to the result's type before they are widened.
    if (builder.graph.type_of(op.inputs[i]).element != op.results[i].element) return std::nullopt;
    const ElementType type = widened(op.results[i].element);
    first.results[i] =
        builder.graph.type_of(op.inputs[i]).with(type).with_size(dimension, op.results[i].size(dimension));
    identities.push_back(builder.define({type, {}}, [&](Compute& compute, const auto&) {
      return compute.body.constant(type, identity_bits((*op.combiners)[i], type));
    }));
  }
  first.initials = identities;
  std::vector<PoolingWindow> alone(windows.size());
  std::vector<PoolingWindow> others(windows.begin(), windows.end());
  std::swap(alone[dimension], others[dimension]);
  const std::vector<TensorId> partial = reduce_window(builder, first, alone);

  Reduce rest = op;
  rest.inputs = partial;
  for (Type& type : rest.results) type.element = widened(type.element);
  std::vector<TensorId> results = reduce_window(builder, rest, others);
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] = map(builder, op.results[i], std::span(&results[i], 1),
                     [&](Body& body, const auto& wide) { return body.convert(wide[0], op.results[i].element); });
  }
  return results;
}

}  // namespace

std::vector<TensorId> reduce_window(const Builder& builder, const Reduce& op, std::span<const PoolingWindow> windows) {
  const std::vector<Expr> input = builder.graph.type_of(op.inputs[0]).sizes();
  const std::vector<Expr> output = op.results[0].sizes();
  std::vector<int64_t> moving;
  for (int64_t i = 0; i < std::ssize(windows); ++i) {
    if (!is_identity(windows[i], input[i], output[i])) moving.push_back(i);
  }
  if (moving.size() == 1 && input == output) {
    const PoolingWindow& window = windows[moving[0]];
    const bool is_full = least(window.size - input[moving[0]]) >= 0 && window.stride == 1 &&
                         window.input_dilation == 1 && window.kernel_dilation == 1;
    if (is_full && window.padding == window.size - 1) return scan(builder, op, moving[0], false);
    if (is_full && window.padding == 0) return scan(builder, op, moving[0], true);
  }
  require_fixed(builder, windows);
  if (auto results = reduce_separately(builder, op, windows)) return *std::move(results);
  return reduce_over(builder, op, [&](Compute& compute) -> ReducedElement {
    return add_axes(compute, windows, builder.graph.type_of(op.inputs[0]), op.results[0].shape);
  });
}

// Each element of the result looks at the windows that cover it, so no two stores meet.
TensorId select_and_scatter(const Builder& builder, TensorId operand, const RegionFunction& keeps_first,
                            const Reduce& scatter, std::span<const PoolingWindow> windows) {
  const Type& type = scatter.results[0];

  const auto initial = [&](Compute& compute) {
    return compute.body.convert(builder.graph.load(compute, scatter.initials[0], {}), type.element);
  };
  if (type.element_count() == 0 || builder.graph.type_of(scatter.inputs[0]).element_count() == 0) {
    return builder.define(type, [&](Compute& compute, const auto&) { return initial(compute); });
  }
  require_fixed(builder, windows);
  double taps = 1;
  std::vector<PoolingWindow> transposed;
  for (const PoolingWindow& window : windows) {
    const int64_t size = window.size.offset();
    taps *= static_cast<double>(size);
    transposed.push_back(
        {{.padding_low = size - 1 - window.padding_low, .input_dilation = window.stride, .reversed = true},
         size,
         size - 1 - window.padding});
  }
  const ElementType tap_type = ir::index_type(static_cast<int64_t>(std::min(taps, 0x1p62)));
  const TensorId picked =
      pick_taps(builder, operand, keeps_first, windows, builder.graph.type_of(scatter.inputs[0]).with(tap_type));

  Compute compute = builder.start();
  Body& body = compute.body;
  const WindowElement element = add_axes(compute, transposed, builder.graph.type_of(picked), type.shape);
  compute.domain &= element.exists;
  const auto load = [&](TensorId tensor) {
    return builder.graph.load(compute, tensor, element.in_inputs, element.exists);
  };
  const ScalarId is_picked = body.apply(kEqual, {load(picked), body.convert(body.index_value(element.tap), tap_type)});
  const ScalarId value = body.convert(load(scatter.inputs[0]), type.element);
  ScalarId total = initial(compute);
  if (scatter.combiners) {
    const ScalarOp combiner = (*scatter.combiners)[0];
    const ElementType wide = widened(type.element);
    const ScalarId identity = body.constant(wide, identity_bits(combiner, wide));
    const ScalarId sum =
        compute.reduce(combiner, body.apply(kSelect, {is_picked, body.convert(value, wide), identity}));
    total = body.convert(body.apply(combiner, {body.convert(total, wide), sum}), type.element);
  } else if (compute.reduction_axes() == 0 || compute.domain.never()) {
    const ScalarId applies = body.apply(kAnd, {body.holds(compute.domain), is_picked});
    total = body.apply(kSelect, {applies, scatter.function(compute, {total, value})[0], total});
  } else {
    const ScalarId so_far = body.reduced(0, type.element);
    const ScalarId next = body.apply(kSelect, {is_picked, scatter.function(compute, {so_far, value})[0], so_far});
    compute.reductions.push_back({std::nullopt, next, std::exchange(total, so_far)});
  }
  const TensorId result = builder.graph.add_tensor(type);
  compute.stores.push_back({result, element.in_results, element.has_result, total});
  builder.graph.add(compute);
  return result;
}

}  // namespace steppe::ops
