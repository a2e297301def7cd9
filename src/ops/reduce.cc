#include "ops/reduce.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "ops/elementwise.h"

namespace steppe::ops {
namespace {

using Scalars = std::vector<ScalarId>;

// Of a long scan or fold. Not a power of two, so that neighbouring blocks lie in different sets of the cache.
constexpr int64_t kScanBlock = 144;

// In the types that the reduction works in.
Scalars load_all(const Builder& builder, Compute& compute, const Reduce& op, std::span<const TensorId> tensors,
                 const std::vector<Expr>& indices, const Condition& guard = {}) {
  Scalars values;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const ElementType type = op.results[i].element;
    const ScalarId value = compute.body.convert(builder.graph.load(compute, tensors[i], indices, guard), type);
    values.push_back(compute.body.convert(value, op.combiners ? widened(type) : type));
  }
  return values;
}

Scalars step(Compute& compute, const Reduce& op, Scalars so_far, const Scalars& elements) {
  if (!op.combiners) {
    so_far.insert(so_far.end(), elements.begin(), elements.end());
    return op.function(compute, so_far);
  }
  for (size_t i = 0; i < so_far.size(); ++i)
    so_far[i] = compute.body.apply((*op.combiners)[i], {so_far[i], elements[i]});
  return so_far;
}

// Elements that come last to first are combined from the left, so that the function still sees them in order.
Scalars fold(Compute& compute, const Reduce& op, const Scalars& initials, const Scalars& elements,
             bool is_reversed = false) {
  Body& body = compute.body;
  if (compute.reduction_axes() == 0) {
    Scalars next = step(compute, op, initials, elements);
    for (size_t i = 0; i < next.size(); ++i) {
      next[i] = body.apply(ScalarOp::kSelect, {body.holds(compute.domain), next[i], initials[i]});
    }
    return next;
  }
  Scalars so_far;
  for (ScalarId initial : initials) so_far.push_back(body.reduced(static_cast<int>(so_far.size()), body[initial].type));
  const Scalars next = is_reversed ? step(compute, op, elements, so_far) : step(compute, op, so_far, elements);
  for (size_t i = 0; i < next.size(); ++i) compute.reductions.push_back({std::nullopt, next[i], initials[i]});
  return so_far;
}

void add_stores(const Builder& builder, Compute& compute, std::span<const TensorId> tensors, const Scalars& values,
                const std::vector<Expr>& indices, const Condition& guard) {
  for (size_t i = 0; i < tensors.size(); ++i) {
    const ScalarId value = compute.body.convert(values[i], builder.graph.type_of(tensors[i]).element);
    compute.stores.push_back({tensors[i], indices, guard, value});
  }
  builder.graph.add(compute);
}

// An element of a scan that is cut into blocks along one dimension.
struct BlockedElement {
  std::vector<Expr> indices;
  std::vector<Expr> block;  // the same, with the block's number along that dimension
  Condition exists;
};

BlockedElement add_block_axes(Compute& compute, const Type& type, int64_t dimension, int64_t block, bool is_reversed) {
  const std::vector<int64_t>& shape = type.shape;
  BlockedElement element;
  for (int64_t i = 0; i < std::ssize(shape); ++i) {
    element.block.push_back(compute.add_axis(i == dimension ? ceil_div(shape[i], block) : shape[i]));
  }
  const Expr position = element.block[dimension] * block + compute.add_axis(block, true);
  element.indices = element.block;
  element.indices[dimension] = is_reversed ? type.size(dimension) - 1 - position : position;
  element.exists = Condition::within(position, type.size(dimension));
  return element;
}

Type in_blocks(const Type& type, int64_t dimension, int64_t block) {
  return type.with_size(dimension, quotient(type.size(dimension) + (block - 1), block));
}

// For each block, what it and the blocks before it come to, without the initial values.
std::vector<TensorId> scan_block_totals(const Builder& builder, const Reduce& op, int64_t dimension, bool is_reversed) {
  Reduce totals = op;
  std::vector<TensorId> identities;
  for (size_t i = 0; i < op.results.size(); ++i) {
    const ElementType type = widened(op.results[i].element);
    totals.results[i] = in_blocks(op.results[i], dimension, kScanBlock).with(type);
    identities.push_back(builder.define({type, {}}, [&](Compute& compute, const auto&) {
      return compute.body.constant(type, identity_bits((*op.combiners)[i], type));
    }));
  }
  totals.initials = identities;
  const std::vector<TensorId> sums = reduce_over(builder, totals, [&](Compute& compute) {
    const BlockedElement element = add_block_axes(compute, op.results[0], dimension, kScanBlock, is_reversed);
    return ReducedElement{element.indices, element.exists, element.block};
  });
  totals.inputs = sums;
  return scan(builder, totals, dimension, false);
}

// As argmax does. Such a function rounds nothing, so folding in blocks gives the same.
bool only_selects(const Reduce& op) {
  Compute trial;
  Scalars arguments;
  for (int i = 0; i < 2 * std::ssize(op.results); ++i) {
    arguments.push_back(trial.body.reduced(i, op.results[i % op.results.size()].element));
  }
  return std::ranges::all_of(op.function(trial, arguments), [&](ScalarId result) {
    const ir::Scalar& scalar = trial.body[result];
    return scalar.is(ScalarOp::kSelect) && std::ranges::count(arguments, scalar.operands[1]) != 0 &&
           std::ranges::count(arguments, scalar.operands[2]) != 0;
  });
}

// Each block starts from its first element, and not from the initial values.
std::vector<TensorId> fold_blocks(const Builder& builder, const Reduce& op, int64_t dimension) {
  const Expr length = builder.size_of(op.inputs[0], dimension);
  std::vector<Type> types = op.results;
  for (Type& type : types)
    type = in_blocks(builder.graph.type_of(op.inputs[0]), dimension, kScanBlock + 1).with(type.element);
  std::vector<TensorId> tensors = builder.add_tensors(types);
  Compute compute = builder.start();
  const std::vector<Expr> block = compute.add_axes(types[0].shape);
  std::vector<Expr> indices = block;
  indices[dimension] = block[dimension] * (kScanBlock + 1);
  const Scalars firsts = load_all(builder, compute, op, op.inputs, indices);
  indices[dimension] += compute.add_axis(kScanBlock, true) + 1;
  compute.domain = Condition::within(indices[dimension], length);
  const Scalars elements = load_all(builder, compute, op, op.inputs, indices, compute.domain);
  add_stores(builder, compute, tensors, fold(compute, op, firsts, elements), block, {});
  return tensors;
}

}  // namespace

std::vector<TensorId> reduce_over(const Builder& builder, const Reduce& op,
                                  const std::function<ReducedElement(Compute&)>& add_axes) {
  std::vector<TensorId> tensors = builder.add_tensors(op.results);
  if (op.results[0].element_count() == 0) return tensors;
  Compute compute = builder.start();
  const ReducedElement element = add_axes(compute);
  compute.domain &= element.exists;
  Scalars values = load_all(builder, compute, op, op.initials, {});
  if (!compute.domain.never()) {
    Scalars elements = load_all(builder, compute, op, op.inputs, element.in_inputs, element.exists);
    const bool is_any_order = op.combiners && compute.reduction_axes() != 0;
    for (size_t i = 0; i < elements.size() && is_any_order; ++i) {
      elements[i] = compute.reduce((*op.combiners)[i], elements[i]);
    }
    values = is_any_order ? step(compute, op, values, elements) : fold(compute, op, values, elements);
  }
  add_stores(builder, compute, tensors, values, element.in_results, element.has_result);
  return tensors;
}

std::vector<TensorId> reduce(const Builder& builder, const Reduce& op, Integers dimensions) {
  const bool is_long =
      dimensions.size() == 1 && typical(builder.size_of(op.inputs[0], dimensions[0])) >= builder.graph.needs.long_scan;
  const int64_t outputs = typical(op.results[0].count());
  if (!op.combiners && is_long && outputs > 0 && outputs < builder.graph.needs.parallel_scans && only_selects(op)) {
    const std::vector<TensorId> winners = fold_blocks(builder, op, dimensions[0]);
    Reduce rest = op;
    rest.inputs = winners;
    return reduce(builder, rest, dimensions);
  }
  return reduce_over(builder, op, [&](Compute& compute) {
    ReducedElement element;
    for (int64_t extent : builder.shape_of(op.inputs[0])) {
      const bool is_reduced = std::ranges::count(dimensions, std::ssize(element.in_inputs)) != 0;
      element.in_inputs.push_back(compute.add_axis(extent, is_reduced));
      if (!is_reduced) element.in_results.push_back(element.in_inputs.back());
      const Expr size = builder.size_of(op.inputs[0], element.in_inputs.size() - 1);
      if (is_reduced && !size.is_constant()) compute.domain &= Condition::within(element.in_inputs.back(), size);
    }
    return element;
  });
}

std::vector<TensorId> scan(const Builder& builder, const Reduce& op, int64_t dimension, bool is_reversed) {
  std::vector<TensorId> tensors = builder.add_tensors(op.results);
  const Type& type = op.results[0];
  if (type.element_count() == 0) return tensors;
  const int64_t length = typical(type.size(dimension));
  const bool is_blocked = op.combiners && length >= builder.graph.needs.long_scan &&
                          typical(type.count()) / length < builder.graph.needs.parallel_scans;
  const std::vector<TensorId> totals =
      is_blocked ? scan_block_totals(builder, op, dimension, is_reversed) : std::vector<TensorId>{};

  Compute compute = builder.start();
  Body& body = compute.body;
  BlockedElement element =
      add_block_axes(compute, type, dimension, is_blocked ? kScanBlock : type.shape[dimension], is_reversed);
  Scalars initials = load_all(builder, compute, op, op.initials, {});
  Condition has_earlier;
  has_earlier.require(element.block[dimension] += -1);
  for (size_t i = 0; i < totals.size(); ++i) {
    const ScalarId earlier = builder.graph.load(compute, totals[i], element.block, has_earlier);
    const ScalarId carried = body.apply((*op.combiners)[i], {initials[i], earlier});
    initials[i] = body.apply(ScalarOp::kSelect, {body.holds(has_earlier), carried, initials[i]});
  }
  const Scalars elements = load_all(builder, compute, op, op.inputs, element.indices, element.exists);
  add_stores(builder, compute, tensors, fold(compute, op, initials, elements, is_reversed), element.indices,
             element.exists);
  return tensors;
}

}  // namespace steppe::ops
