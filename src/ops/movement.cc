#include "ops/movement.h"

#include <cstring>
#include <utility>

namespace steppe::ops {
namespace {

using Indices = std::vector<Expr>;

// A tensor whose element at some indices is the operand's at `source_of` them.
TensorId view(const Builder& builder, const Type& result, TensorId operand,
              const std::function<Indices(Indices)>& source_of) {
  return builder.define(result, [&](Compute& compute, const Indices& indices) {
    return builder.graph.load(compute, operand, source_of(indices));
  });
}

}  // namespace

ScalarId constant_scalar(Body& body, ElementType type, std::span<const std::byte> element) {
  uint64_t bits = 0;
  std::memcpy(&bits, element.data(), size_of(type));
  return body.constant(type, bits);
}

TensorId constant(const Builder& builder, const Type& result, std::shared_ptr<const std::vector<std::byte>> bytes) {
  if (result.element_count() == 0 || std::cmp_equal(bytes->size(), size_of(result.element))) {
    return builder.define(result, [&](Compute& compute, const Indices&) {
      return constant_scalar(compute.body, result.element, *bytes);
    });
  }
  const TensorId tensor = builder.graph.add_tensor(result);
  builder.graph.tensors[tensor].constant = std::move(bytes);
  return tensor;
}

TensorId size_value(const Builder& builder, ElementType type, const Expr& size) {
  return builder.define({type, {}}, [&](Compute& compute, const Indices&) {
    return compute.body.convert(compute.body.index_value(size), type);
  });
}

TensorId iota(const Builder& builder, const Type& result, int64_t dimension) {
  return builder.define(result, [&](Compute& compute, const Indices& indices) {
    return compute.body.convert(compute.body.index_value(indices[dimension]), result.element);
  });
}

TensorId broadcast(const Builder& builder, const Type& result, TensorId operand, Integers dimensions) {
  return view(builder, result, operand, [&](const Indices& indices) {
    Indices source;
    for (size_t i = 0; i < dimensions.size(); ++i) {
      source.push_back(builder.shape_of(operand)[i] == 1 ? 0 : indices[dimensions[i]]);
    }
    return source;
  });
}

TensorId transpose(const Builder& builder, const Type& result, TensorId operand, Integers permutation) {
  return view(builder, result, operand, [&](const Indices& indices) {
    Indices source(indices.size());
    for (size_t i = 0; i < indices.size(); ++i) source[permutation[i]] = indices[i];
    return source;
  });
}

TensorId slice(const Builder& builder, const Type& result, TensorId operand, Sizes starts, Integers strides) {
  return view(builder, result, operand, [&](Indices indices) {
    for (size_t i = 0; i < indices.size(); ++i) indices[i] = indices[i] * strides[i] + starts[i];
    return indices;
  });
}

TensorId strided_view(const Builder& builder, const Type& result, TensorId operand, Sizes strides, const Expr& offset) {
  return view(builder, result, operand, [&](const Indices& indices) {
    Expr position = offset;
    for (size_t i = 0; i < indices.size(); ++i) position += indices[i] * strides[i];
    return index::unflatten(position, builder.shape_of(operand));
  });
}

TensorId reverse(const Builder& builder, const Type& result, TensorId operand, Integers dimensions) {
  return view(builder, result, operand, [&](Indices indices) {
    for (int64_t dimension : dimensions) indices[dimension] = result.size(dimension) - 1 - indices[dimension];
    return indices;
  });
}

TensorId pad(const Builder& builder, const Type& result, TensorId operand, TensorId fill, Sizes low,
             Integers interior) {
  return builder.define(result, [&](Compute& compute, const Indices& indices) {
    const ScalarId filler = builder.graph.load(compute, fill, {});
    if (builder.graph.type_of(operand).element_count() == 0) return filler;
    Indices source;
    Condition inside;
    for (size_t i = 0; i < indices.size(); ++i) {
      const Expr extent = builder.size_of(operand, i);
      const int64_t pitch = extent == 1 ? 1 : interior[i] + 1;
      const Expr position = indices[i] - low[i];
      source.push_back(quotient(position, pitch));
      if (low[i] == 0 && extent == result.size(i) && pitch == 1) continue;
      inside &= Condition::within(position, ((extent - 1) * pitch) + 1);
      inside.require(-remainder(position, pitch));
    }
    const ScalarId element = builder.graph.load(compute, operand, source, inside);
    return compute.body.apply(ScalarOp::kSelect, {compute.body.holds(inside), element, filler});
  });
}

TensorId concatenate(const Builder& builder, const Type& result, std::span<const TensorId> operands,
                     int64_t dimension) {
  const TensorId whole = builder.graph.add_tensor(result);
  Expr start;
  for (TensorId operand : operands) {
    if (builder.graph.type_of(operand).element_count() == 0) continue;
    Compute compute = builder.start();
    Indices indices = compute.add_axes(builder.shape_of(operand));
    const ScalarId element = builder.graph.load(compute, operand, indices);
    const Expr length = builder.size_of(operand, dimension);
    const Condition is_own = Condition::within(indices[dimension], length);
    indices[dimension] += start;
    compute.stores.push_back({whole, indices, is_own, element});
    builder.graph.add(compute);
    start += length;
  }
  return whole;
}

}  // namespace steppe::ops
