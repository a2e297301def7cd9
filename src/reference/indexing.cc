#include "reference/indexing.h"

#include <algorithm>
#include <utility>

namespace steppe::reference {
namespace {

using stablehlo::Op;
using Visitor = std::function<void(const SumOfProducts&)>;

// What each index along one axis adds to the two positions.
using Axis = std::vector<Pair>;

bool contains(const std::vector<int64_t>& values, int64_t value) {
  return std::ranges::find(values, value) != values.end();
}

Shape strides_of(const Shape& shape) {
  // The other sizes of an empty tensor may overflow.
  Shape strides(shape.size(), contains(shape, 0) ? 0 : 1);
  for (size_t d = shape.size(); d-- > 1;) strides[d - 1] = strides[d] * shape[d];
  return strides;
}

Axis evenly_spaced(int64_t count, Pair step, Pair start = {}) {
  Axis axis;
  for (int64_t i = 0; i < count; ++i) {
    axis.push_back({start.first + (i * step.first), start.second + (i * step.second)});
  }
  return axis;
}

// Every choice of one index from each axis, with the last axis fastest.
std::vector<Pair> combinations(const std::vector<Axis>& axes) {
  std::vector<Pair> pairs(1);
  for (const Axis& axis : axes) {
    std::vector<Pair> longer;
    longer.reserve(pairs.size() * axis.size());
    for (const Pair& outer : pairs) {
      for (const Pair& inner : axis) longer.push_back({outer.first + inner.first, outer.second + inner.second});
    }
    pairs = std::move(longer);
  }
  return pairs;
}

// Where in the operand an index along one dimension of the result leads.
int64_t operand_offset(const Op& op, const Shape& operand, const Shape& strides, int64_t dimension, int64_t index) {
  if (op.name == "transpose") return index * strides[op.integers("permutation")[dimension]];
  if (op.name == "slice") {
    return (op.integers("start_indices")[dimension] + (index * op.integers("strides")[dimension])) * strides[dimension];
  }
  if (op.name == "reverse") {
    const bool reversed = contains(op.integers("dimensions"), dimension);
    return (reversed ? operand[dimension] - 1 - index : index) * strides[dimension];
  }
  const std::vector<int64_t>& targets = op.integers("broadcast_dimensions");
  for (size_t d = 0; d < targets.size(); ++d) {
    if (targets[d] == dimension && operand[d] != 1) return index * strides[d];
  }
  return 0;
}

void for_each_dot_sum(const Op& op, const Shape& lhs, const Shape& rhs, const Visitor& visit) {
  const Shape lhs_strides = strides_of(lhs);
  const Shape rhs_strides = strides_of(rhs);
  std::vector<int64_t> lhs_shared;
  std::vector<int64_t> rhs_shared;
  const auto shared_axes = [&](std::string_view lhs_attribute, std::string_view rhs_attribute) {
    std::vector<Axis> axes;
    for (size_t i = 0; i < op.integers(lhs_attribute).size(); ++i) {
      const int64_t left = lhs_shared.emplace_back(op.integers(lhs_attribute)[i]);
      const int64_t right = rhs_shared.emplace_back(op.integers(rhs_attribute)[i]);
      axes.push_back(evenly_spaced(lhs[left], {lhs_strides[left], rhs_strides[right]}));
    }
    return axes;
  };
  std::vector<Axis> result_axes = shared_axes("lhs_batching_dimensions", "rhs_batching_dimensions");
  const std::vector<Pair> terms = combinations(shared_axes("lhs_contracting_dimensions", "rhs_contracting_dimensions"));
  for (int64_t d : other_dimensions(lhs, lhs_shared)) result_axes.push_back(evenly_spaced(lhs[d], {lhs_strides[d], 0}));
  for (int64_t d : other_dimensions(rhs, rhs_shared)) result_axes.push_back(evenly_spaced(rhs[d], {0, rhs_strides[d]}));

  int64_t position = 0;
  for (const Pair& base : combinations(result_axes)) visit({.position = position++, .base = base, .terms = terms});
}

struct Dimension {
  int64_t size;
  int64_t stride;
};

// One of a convolution's three tensors.
struct Dimensions {
  const Op& op;
  const Shape& shape;
  Shape strides = strides_of(shape);

  Dimension at(int64_t d) const { return {.size = shape[d], .stride = strides[d]}; }
  Dimension named(std::string_view attribute) const { return at(op.integer(attribute)); }
  Dimension named(std::string_view attribute, size_t i) const { return at(op.integers(attribute)[i]); }
};

// The places of one window, along spatial dimension `d`, that hold an element of the input.
Axis window_taps(const Op& op, size_t d, Dimension input, Dimension kernel, int64_t output_index) {
  const int64_t start = (output_index * op.integers("window_strides")[d]) - op.integers("padding")[2 * d];
  const int64_t input_dilation = op.integers("lhs_dilation")[d];
  const int64_t kernel_dilation = op.integers("rhs_dilation")[d];
  const bool reversed = op.integers("window_reversal")[d] != 0;
  Axis taps;
  for (int64_t k = 0; k < kernel.size; ++k) {
    const int64_t dilated = start + (k * kernel_dilation);
    if (dilated < 0 || dilated % input_dilation != 0 || dilated / input_dilation >= input.size) continue;
    taps.push_back({dilated / input_dilation * input.stride, (reversed ? kernel.size - 1 - k : k) * kernel.stride});
  }
  return taps;
}

void for_each_convolution_sum(const Op& op, const Dimensions& lhs, const Dimensions& rhs, const Dimensions& result,
                              const Visitor& visit) {
  const Dimension input_batch = lhs.named("input_batch_dimension");
  const Dimension input_feature = lhs.named("input_feature_dimension");
  const Dimension kernel_input = rhs.named("kernel_input_feature_dimension");
  const Dimension kernel_output = rhs.named("kernel_output_feature_dimension");
  const Dimension batch = result.named("output_batch_dimension");
  const Dimension feature = result.named("output_feature_dimension");
  const int64_t per_feature_group = feature.size / op.integer("feature_group_count");
  const int64_t per_batch_group = feature.size / op.integer("batch_group_count");
  const std::vector<int64_t>& spatial = op.integers("output_spatial_dimensions");
  const int64_t full_window = TensorType{.shape = rhs.shape}.element_count() / feature.size;

  for (int64_t place : positions_along(result.shape, spatial)) {
    std::vector<Axis> axes;
    for (size_t d = 0; d < spatial.size(); ++d) {
      const Dimension output = result.at(spatial[d]);
      axes.push_back(window_taps(op, d, lhs.named("input_spatial_dimensions", d),
                                 rhs.named("kernel_spatial_dimensions", d), place / output.stride % output.size));
    }
    axes.push_back(evenly_spaced(kernel_input.size, {input_feature.stride, kernel_input.stride}));
    const std::vector<Pair> terms = combinations(axes);

    for (int64_t b = 0; b < batch.size; ++b) {
      for (int64_t f = 0; f < feature.size; ++f) {
        const int64_t sample = (f / per_batch_group * batch.size) + b;
        const int64_t first_feature = f / per_feature_group * kernel_input.size;
        visit(
            {.position = place + (b * batch.stride) + (f * feature.stride),
             .base = {(sample * input_batch.stride) + (first_feature * input_feature.stride), f * kernel_output.stride},
             .terms = terms,
             .skips_inserted_zeros = std::ssize(terms) < full_window});
      }
    }
  }
}

}  // namespace

std::vector<Pair> rearranged(const Op& op, const Shape& operand, const Shape& result) {
  if (contains(result, 0)) return {};
  const Shape from = strides_of(operand);
  const Shape to = strides_of(result);
  std::vector<Axis> axes(result.size());
  for (int64_t d = 0; d < std::ssize(result); ++d) {
    for (int64_t i = 0; i < result[d]; ++i) axes[d].push_back({operand_offset(op, operand, from, d, i), i * to[d]});
  }
  return combinations(axes);
}

std::vector<Pair> padded(const Op& op, const Shape& operand, const Shape& result) {
  if (contains(operand, 0)) return {};
  const Shape from = strides_of(operand);
  const Shape to = strides_of(result);
  std::vector<Axis> axes(result.size());
  for (size_t d = 0; d < result.size(); ++d) {
    const int64_t low = op.integers("edge_padding_low")[d];
    const int64_t interior = op.integers("interior_padding")[d];
    for (int64_t i = 0; i < operand[d]; ++i) {
      const int64_t index = low + i + (i * interior);
      if (index >= 0 && index < result[d]) axes[d].push_back({i * from[d], index * to[d]});
    }
  }
  return combinations(axes);
}

std::vector<Pair> concatenated(const Shape& operand, const Shape& result, int64_t dimension, int64_t start) {
  if (contains(operand, 0)) return {};
  const Shape from = strides_of(operand);
  const Shape to = strides_of(result);
  std::vector<Axis> axes(result.size());
  for (int64_t d = 0; d < std::ssize(result); ++d) {
    axes[d] = evenly_spaced(operand[d], {from[d], to[d]}, {0, d == dimension ? start * to[d] : 0});
  }
  return combinations(axes);
}

std::vector<int64_t> positions_along(const Shape& shape, const std::vector<int64_t>& dimensions) {
  if (std::ranges::any_of(dimensions, [&](int64_t d) { return shape[d] == 0; })) return {};
  const Shape strides = strides_of(shape);
  std::vector<Axis> axes;
  for (int64_t d = 0; d < std::ssize(shape); ++d) {
    if (contains(dimensions, d)) axes.push_back(evenly_spaced(shape[d], {strides[d], 0}));
  }
  std::vector<int64_t> positions;
  for (const Pair& pair : combinations(axes)) positions.push_back(pair.first);
  return positions;
}

std::vector<int64_t> other_dimensions(const Shape& shape, const std::vector<int64_t>& dimensions) {
  std::vector<int64_t> others;
  for (int64_t d = 0; d < std::ssize(shape); ++d) {
    if (!contains(dimensions, d)) others.push_back(d);
  }
  return others;
}

void for_each_sum(const Op& op, const Shape& lhs, const Shape& rhs, const Shape& result, const Visitor& visit) {
  if (contains(lhs, 0) && op.name == "dot_general") {
    const int64_t count = TensorType{.shape = result}.element_count();
    for (int64_t position = 0; position < count; ++position) visit({.position = position});
  } else if (op.name == "dot_general") {
    for_each_dot_sum(op, lhs, rhs, visit);
  } else {
    for_each_convolution_sum(op, {op, lhs}, {op, rhs}, {op, result}, visit);
  }
}

}  // namespace steppe::reference
