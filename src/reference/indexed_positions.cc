#include "reference/indexed_positions.h"

#include <algorithm>

namespace steppe::reference {
namespace {

using stablehlo::Op;
using Index = std::vector<int64_t>;

template <typename Visit>
void for_each_index(const Shape& shape, const Visit& visit) {
  Index index(shape.size());
  for (int64_t left = TensorType{.shape = shape}.element_count(); left > 0; --left) {
    visit(index);
    for (size_t d = shape.size(); d-- > 0;) {
      if (++index[d] < shape[d]) break;
      index[d] = 0;
    }
  }
}

int64_t position_of(const Index& index, const Shape& shape) {
  int64_t position = 0;
  for (size_t d = 0; d < shape.size(); ++d) {
    if (index[d] < 0 || index[d] >= shape[d]) return kOutside;
    position = (position * shape[d]) + index[d];
  }
  return position;
}

// The dimension numbers that gather and scatter share. The slices are a gather's result or a scatter's updates.
struct Slicing {
  Index window;  // dimensions of the slices
  Index collapsed;
  Index operand_batching;
  Index indices_batching;
  Index index_map;
  int64_t index_vector_dim = 0;
  // For each dimension of the operand, what a start is clamped to.
  Index lowest_start;
  Index highest_start;
  bool drops_whole_windows = false;  // if any part is outside
};

std::vector<int64_t> slice_positions(const Slicing& slicing, const Shape& operand, const Tensor<Interval>& indices,
                                     const Shape& slices) {
  Index dropped = slicing.collapsed;
  dropped.insert(dropped.end(), slicing.operand_batching.begin(), slicing.operand_batching.end());
  const Index operand_window = other_dimensions(operand, dropped);
  const Index slices_batch = other_dimensions(slices, slicing.window);
  const Index indices_batch = other_dimensions(indices.type.shape, {slicing.index_vector_dim});
  const auto clamped = [&](Scalar start, int64_t d) {
    return static_cast<int64_t>(std::clamp<long double>(numeric_value(indices.type.element, start),
                                                        slicing.lowest_start[d], slicing.highest_start[d]));
  };

  Index window_sizes(operand.size(), 1);
  for (size_t i = 0; i < operand_window.size(); ++i) window_sizes[operand_window[i]] = slices[slicing.window[i]];

  std::vector<int64_t> positions;
  Index in_indices(indices.type.shape.size());
  Index in_operand;
  for_each_index(slices, [&](const Index& in_slices) {
    for (size_t i = 0; i < slices_batch.size(); ++i) in_indices[indices_batch[i]] = in_slices[slices_batch[i]];
    in_operand.assign(operand.size(), 0);
    for (size_t i = 0; i < operand_window.size(); ++i) in_operand[operand_window[i]] = in_slices[slicing.window[i]];
    for (size_t i = 0; i < slicing.operand_batching.size(); ++i) {
      in_operand[slicing.operand_batching[i]] = in_indices[slicing.indices_batching[i]];
    }
    bool known = true;
    bool is_dropped = false;
    for (int64_t i = 0; i < std::ssize(slicing.index_map); ++i) {
      if (slicing.index_vector_dim < std::ssize(in_indices)) in_indices[slicing.index_vector_dim] = i;
      const Interval& start = indices.elements[position_of(in_indices, indices.type.shape)];
      const int64_t d = slicing.index_map[i];
      known = known && clamped(start.low, d) == clamped(start.high, d);
      in_operand[d] += clamped(start.low, d);
      const bool overhangs = clamped(start.low, d) < 0 || clamped(start.low, d) + window_sizes[d] > operand[d];
      is_dropped = is_dropped || (overhangs && slicing.drops_whole_windows);
    }
    positions.push_back(!known ? kUnknown : is_dropped ? kOutside : position_of(in_operand, operand));
  });
  return positions;
}

void keep_slices_inside(Slicing& slicing, const Shape& operand, const Shape& sizes) {
  slicing.lowest_start.assign(operand.size(), 0);
  for (size_t d = 0; d < operand.size(); ++d) slicing.highest_start.push_back(operand[d] - sizes[d]);
}

}  // namespace

std::vector<int64_t> gathered(const Op& op, const Shape& operand, const Tensor<Interval>& indices,
                              const Shape& result) {
  Slicing slicing = {.window = op.integers("offset_dims"),
                     .collapsed = op.integers("collapsed_slice_dims"),
                     .operand_batching = op.integers("operand_batching_dims"),
                     .indices_batching = op.integers("start_indices_batching_dims"),
                     .index_map = op.integers("start_index_map"),
                     .index_vector_dim = op.integer("index_vector_dim")};
  keep_slices_inside(slicing, operand, op.integers("slice_sizes"));
  return slice_positions(slicing, operand, indices, result);
}

std::vector<int64_t> scattered(const Op& op, const Shape& input, const Tensor<Interval>& indices,
                               const Shape& updates) {
  // At these limits a whole window is already outside, so clamping to them only prevents overflow.
  Slicing slicing = {.window = op.integers("update_window_dims"),
                     .collapsed = op.integers("inserted_window_dims"),
                     .operand_batching = op.integers("input_batching_dims"),
                     .indices_batching = op.integers("scatter_indices_batching_dims"),
                     .index_map = op.integers("scatter_dims_to_operand_dims"),
                     .index_vector_dim = op.integer("index_vector_dim"),
                     .highest_start = input,
                     .drops_whole_windows = op.attributes.contains("drops_whole_windows")};
  for (int64_t size : input) slicing.lowest_start.push_back(-size);
  return slice_positions(slicing, input, indices, updates);
}

std::vector<int64_t> dynamically_sliced(const Shape& operand, const Tensor<Interval>& starts, const Shape& slice) {
  const Index all = other_dimensions(operand, {});
  Slicing slicing = {.window = all, .index_map = all};
  keep_slices_inside(slicing, operand, slice);
  return slice_positions(slicing, operand, starts, slice);
}

void for_each_window(const Op& op, const Shape& operand, const Shape& windows,
                     const std::function<void(std::span<const int64_t>)>& visit) {
  const auto dilations = [&](std::string_view name) {
    return op.name == "reduce_window" ? op.integers(name) : Index(operand.size(), 1);
  };
  const Index base_dilations = dilations("base_dilations");
  const Index window_dilations = dilations("window_dilations");
  const Index& strides = op.integers("window_strides");
  const Index& padding = op.integers("padding");

  std::vector<int64_t> positions;
  Index in_operand(operand.size());
  for_each_index(windows, [&](const Index& window) {
    positions.clear();
    for_each_index(op.integers("window_dimensions"), [&](const Index& tap) {
      for (size_t d = 0; d < operand.size(); ++d) {
        const int64_t dilated = (window[d] * strides[d]) + (tap[d] * window_dilations[d]) - padding[2 * d];
        in_operand[d] = dilated % base_dilations[d] == 0 ? dilated / base_dilations[d] : kOutside;
      }
      positions.push_back(position_of(in_operand, operand));
    });
    visit(positions);
  });
}

}  // namespace steppe::reference
