#include "stablehlo/dynamic/result_shapes.h"

#include <algorithm>

namespace steppe::stablehlo {
namespace {

using index::Expr;
using Integers = std::vector<int64_t>;

// The verifier has yet to fill in the defaults.
Integers listed(const Op& op, std::string_view name) {
  return op.attributes.contains(name) ? op.integers(name) : Integers();
}

Expr item_of(const Op& op, std::string_view name, size_t position, int64_t otherwise) {
  return op.attributes.contains(name) ? op.sizes(name).at(position) : otherwise;
}

int64_t step_of(const Op& op, std::string_view name, size_t position) {
  return std::max<int64_t>(1, op.attributes.contains(name) ? op.integers(name).at(position) : 1);
}

Shape without(const Shape& shape, const Integers& first, const Integers& second = {}) {
  Shape rest;
  for (int64_t i = 0; i < std::ssize(shape); ++i) {
    if (std::ranges::count(first, i) + std::ranges::count(second, i) == 0) rest.push_back(shape[i]);
  }
  return rest;
}

Expr dilated(const Expr& size, int64_t step) { return size == 0 ? 0 : (size - 1) * step + 1; }

}  // namespace

void ShapeRules::assume_equal(const Expr& left, const Expr& right) {
  if (left != right) assumptions_.are_equal(left, right);
}

void ShapeRules::assume_equal(const Shape& left, const Shape& right) {
  for (size_t i = 0; i < left.size() && left.size() == right.size(); ++i) assume_equal(left[i], right[i]);
}

Shape ShapeRules::dot(const Op& op, const Shape& left, const Shape& right) {
  const bool is_general = op.name == "dot_general";
  const Integers left_batch = listed(op, "lhs_batching_dimensions");
  const Integers right_batch = listed(op, "rhs_batching_dimensions");
  const Integers left_summed = is_general ? listed(op, "lhs_contracting_dimensions") : Integers{std::ssize(left) - 1};
  const Integers right_summed = is_general ? listed(op, "rhs_contracting_dimensions") : Integers{0};
  Shape result;
  for (size_t i = 0; i < left_batch.size(); ++i)
    assume_equal(result.emplace_back(left.at(left_batch[i])), right.at(right_batch.at(i)));
  for (size_t i = 0; i < left_summed.size(); ++i) assume_equal(left.at(left_summed[i]), right.at(right_summed.at(i)));
  std::ranges::copy(without(left, left_batch, left_summed), std::back_inserter(result));
  std::ranges::copy(without(right, right_batch, right_summed), std::back_inserter(result));
  return result;
}

Expr ShapeRules::window_count(const Op& op, size_t position, const Expr& input, const Expr& window) {
  const bool is_convolution = op.name == "convolution";
  const Expr padded = dilated(input, step_of(op, is_convolution ? "lhs_dilation" : "base_dilations", position)) +
                      item_of(op, "padding", 2 * position, 0) + item_of(op, "padding", (2 * position) + 1, 0);
  const Expr room =
      padded - dilated(window, step_of(op, is_convolution ? "rhs_dilation" : "window_dilations", position));
  const bool has_windows = assumptions_.is_not_negative(room) && assumptions_.is_not_negative(padded - 1);
  return has_windows ? quotient(room, step_of(op, "window_strides", position)) + 1 : 0;
}

Shape ShapeRules::convolution(const Op& op, const Shape& input, const Shape& kernel) {
  const int64_t batch_groups = std::max<int64_t>(1, op.integer("batch_group_count"));
  const Expr& batch = input.at(op.integer("input_batch_dimension"));
  Shape result(input.size());
  assume_equal((result.at(op.integer("output_batch_dimension")) = quotient(batch, batch_groups)) * batch_groups, batch);
  assume_equal(input.at(op.integer("input_feature_dimension")),
               kernel.at(op.integer("kernel_input_feature_dimension")) * op.integer("feature_group_count"));
  result.at(op.integer("output_feature_dimension")) = kernel.at(op.integer("kernel_output_feature_dimension"));
  const Integers& places = op.integers("output_spatial_dimensions");
  for (size_t i = 0; i < places.size(); ++i) {
    result.at(places[i]) = window_count(op, i, input.at(op.integers("input_spatial_dimensions").at(i)),
                                        kernel.at(op.integers("kernel_spatial_dimensions").at(i)));
  }
  return result;
}

Shape ShapeRules::windows(const Op& op, const Shape& input) {
  Shape result;
  for (const Expr& size : input)
    result.push_back(window_count(op, result.size(), size, item_of(op, "window_dimensions", result.size(), 1)));
  return result;
}

Shape ShapeRules::gather(const Op& op, const Shape& operand, const Shape& indices) {
  const Shape slice = op.sizes("slice_sizes");
  for (size_t i = 0; i < operand.size(); ++i) assume_at_most(slice.at(i), operand[i]);
  const Integers batch = listed(op, "operand_batching_dims");
  for (size_t i = 0; i < batch.size(); ++i)
    assume_equal(operand.at(batch[i]), indices.at(listed(op, "start_indices_batching_dims").at(i)));
  const int64_t vector = op.attributes.contains("index_vector_dim") ? op.integer("index_vector_dim") : 0;
  if (vector < std::ssize(indices)) assume_equal(indices.at(vector), std::ssize(listed(op, "start_index_map")));
  const Shape picks = without(indices, {vector});
  const Shape window = without(slice, listed(op, "collapsed_slice_dims"), batch);
  const Integers offsets = listed(op, "offset_dims");
  Shape result;
  for (size_t pick = 0, part = 0; result.size() < picks.size() + window.size();)
    result.push_back(std::ranges::count(offsets, std::ssize(result)) != 0 ? window.at(part++) : picks.at(pick++));
  return result;
}

void ShapeRules::scatter(const Op& op, const std::vector<Shape>& operands) {
  const size_t count = op.results.size();
  const Shape& indices = operands.at(count);
  const Shape& updates = operands.at(count + 1);
  for (size_t i = 1; i < count; ++i) {
    assume_equal(operands[0], operands[i]);
    assume_equal(updates, operands.at(count + 1 + i));
  }
  const int64_t vector = op.attributes.contains("index_vector_dim") ? op.integer("index_vector_dim") : 0;
  if (vector < std::ssize(indices))
    assume_equal(indices.at(vector), std::ssize(listed(op, "scatter_dims_to_operand_dims")));
  const Integers window = listed(op, "update_window_dims");
  assume_equal(without(updates, window), without(indices, {vector}));
  const Integers batch = listed(op, "input_batching_dims");
  for (size_t i = 0; i < batch.size(); ++i)
    assume_equal(operands[0].at(batch[i]), indices.at(listed(op, "scatter_indices_batching_dims").at(i)));
  const Shape room = without(operands[0], listed(op, "inserted_window_dims"), batch);
  for (size_t i = 0; i < window.size(); ++i) assume_at_most(updates.at(window[i]), room.at(i));
}

std::optional<Shape> ShapeRules::movement(const Op& op, const std::vector<Shape>& operands) {
  const Shape& given = operands[0];
  Shape result = given;
  if (op.name == "concatenate") {
    const int64_t along = op.integer("dimension");
    for (const Shape& piece : std::span(operands).subspan(1)) {
      assume_equal(without(given, {along}), without(piece, {along}));
      result.at(along) += piece.at(along);
    }
    return result;
  }
  for (size_t i = 0; i < given.size(); ++i) {
    if (op.name == "transpose") {
      result[i] = given.at(op.integers("permutation").at(i));
    } else if (op.name == "slice") {
      const Expr start = item_of(op, "start_indices", i, 0);
      const Expr limit = item_of(op, "limit_indices", i, 0);
      for (const auto& [low, high] : {std::pair<Expr, Expr>(0, start), {start, limit}, {limit, given[i]}})
        assume_at_most(low, high);
      result[i] = quotient(limit - start + (step_of(op, "strides", i) - 1), step_of(op, "strides", i));
    } else if (op.name == "pad") {
      result[i] = dilated(given[i], item_of(op, "interior_padding", i, 0).offset() + 1) +
                  item_of(op, "edge_padding_low", i, 0) + item_of(op, "edge_padding_high", i, 0);
    } else if (op.name == "dynamic_slice") {
      assume_at_most(result[i] = item_of(op, "slice_sizes", i, 0), given[i]);
    } else if (op.name == "dynamic_update_slice") {
      assume_at_most(operands.at(1).at(i), given[i]);
    } else {
      return std::nullopt;
    }
  }
  return result;
}

std::vector<Shape> ShapeRules::results_of(const Op& op, const std::vector<Shape>& operands) {
  const std::string& name = op.name;
  if (operands.empty() || name == "reshape" || name == "broadcast_in_dim") return {};
  const auto all = [&](const Shape& shape) { return std::vector<Shape>(op.results.size(), shape); };
  if (name == "dot" || name == "dot_general") return {dot(op, operands[0], operands.at(1))};
  if (name == "convolution") return {convolution(op, operands[0], operands.at(1))};
  if (name == "gather") return {gather(op, operands[0], operands.at(1))};
  if (name == "triangular_solve") return {operands.at(1)};
  if (name == "scatter") {
    scatter(op, operands);
    return all(operands[0]);
  }
  if (name == "select_and_scatter") {
    assume_equal(windows(op, operands[0]), operands.at(1));
    return {operands[0]};
  }
  const bool passes_on = name == "optimization_barrier" || name == "custom_call" || name.starts_with("sdy.") ||
                         name.ends_with("tuple") || name == "get_tuple_element" || name.starts_with("all_");
  if (passes_on) return operands;
  if (!operands[0].empty()) {
    if (const std::optional<Shape> moved = movement(op, operands)) return {*moved};
  }
  Shape widest = *std::ranges::max_element(operands, {}, &Shape::size);
  for (const Shape& operand : operands) assume_equal(widest, operand);
  if (name == "reduce") return all(without(widest, op.integers("dimensions")));
  if (name == "reduce_window") return all(windows(op, widest));
  if (name == "chlo.top_k" || name == "fft") {
    const int64_t length =
        name == "fft" ? op.integers("fft_length").at(op.integers("fft_length").size() - 1) : op.integer("k");
    if (name != "fft") assume_at_most(length, widest.at(widest.size() - 1));
    widest.at(widest.size() - 1) = name == "fft" && op.text("fft_type") == "RFFT" ? (length / 2) + 1 : length;
  }
  return all(widest);
}

}  // namespace steppe::stablehlo
