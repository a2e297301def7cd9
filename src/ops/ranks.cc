#include "ops/ranks.h"

#include <ranges>

namespace steppe::ops {
namespace {

using enum ScalarOp;

// Of a float's width, so that no NaN or zero changes on its way.
ElementType bits_type(ElementType type) {
  if (!is_float(type)) return type;
  return size_of(type) == 8 ? ElementType::kInt64 : size_of(type) == 4 ? ElementType::kInt32 : ElementType::kInt16;
}

}  // namespace

TensorId rank_by(const Builder& builder, std::span<const TensorId> keys, int64_t dimension) {
  const Type type = builder.graph.type_of(keys[0]);
  const ElementType counter = size_of(type.element) == 8 ? ElementType::kInt64 : ElementType::kInt32;
  return builder.define(type.with(counter), [&](Compute& compute, const std::vector<Expr>& own) {
    Body& body = compute.body;
    std::vector<Expr> other = own;
    other[dimension] = compute.add_axis(type.shape[dimension], true);
    const auto position = [&](const std::vector<Expr>& at) {
      return body.convert(body.index_value(at[dimension]), counter);
    };
    ScalarId is_before = body.apply(kLess, {position(other), position(own)});
    for (TensorId key : std::views::reverse(keys)) {
      const std::vector pair{builder.graph.load(compute, key, other), builder.graph.load(compute, key, own)};
      is_before = body.apply(kOr, {body.apply(kLess, pair), body.apply(kAnd, {body.apply(kEqual, pair), is_before})});
    }
    return compute.reduce(kAdd, body.convert(is_before, counter));
  });
}

TensorId take_by_rank(const Builder& builder, const Type& result, TensorId ranks, std::optional<TensorId> values,
                      int64_t dimension) {
  const ElementType counter = builder.graph.type_of(ranks).element;
  const ElementType bits = bits_type(result.element);
  return builder.define(result, [&](Compute& compute, std::vector<Expr> place) {
    Body& body = compute.body;
    const ScalarId wanted = body.convert(body.index_value(place[dimension]), counter);
    place[dimension] = compute.add_axis(builder.shape_of(ranks)[dimension], true);
    const ScalarId is_it = body.apply(kEqual, {builder.graph.load(compute, ranks, place), wanted});
    const ScalarId value = values ? body.bitcast(builder.graph.load(compute, *values, place), bits)
                                  : body.convert(body.index_value(place[dimension]), bits);
    return body.bitcast(compute.reduce(kOr, body.apply(kSelect, {is_it, value, body.constant(bits, 0)})),
                        result.element);
  });
}

}  // namespace steppe::ops
