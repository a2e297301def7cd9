#include "import/tensor_ops.h"

#include <algorithm>

#include "import/scalar_ops.h"
#include "ops/contraction.h"
#include "ops/indexed.h"
#include "ops/movement.h"
#include "ops/pooling.h"
#include "ops/reshape.h"

namespace steppe::import {
namespace {

using ir::TensorId;
using stablehlo::Op;
using Tensors = std::vector<TensorId>;
using Types = std::vector<ir::Type>;

bool allows_tf32(const ir::Needs& needs, const Op& op) {
  if (op.attributes.contains("lhs_precision_type")) {
    return op.text("lhs_precision_type") == "tf32" && op.text("rhs_precision_type") == "tf32" &&
           op.integer("num_primitive_operations") == 1;
  }
  return std::ranges::all_of(
      std::get<std::vector<std::string>>(op.attributes.at("precision_config")), [&](const std::string& precision) {
        return precision == "HIGH" || (precision == "DEFAULT" && needs.default_precision_allows_tf32);
      });
}

ops::Convolution convolution_of(const ops::Builder& builder, const Op& op) {
  ops::Convolution convolution{
      .input = {op.integer("input_batch_dimension"), op.integer("input_feature_dimension"),
                op.integers("input_spatial_dimensions")},
      .kernel = {op.integer("kernel_output_feature_dimension"), op.integer("kernel_input_feature_dimension"),
                 op.integers("kernel_spatial_dimensions")},
      .output = {op.integer("output_batch_dimension"), op.integer("output_feature_dimension"),
                 op.integers("output_spatial_dimensions")},
      .feature_groups = op.integer("feature_group_count"),
      .batch_groups = op.integer("batch_group_count"),
      .has_highest_precision =
          std::ranges::count(std::get<std::vector<std::string>>(op.attributes.at("precision_config")), "HIGHEST") != 0,
      .allows_tf32 = allows_tf32(builder.graph.needs, op),
  };
  for (size_t i = 0; i < convolution.input.spatial.size(); ++i) {
    convolution.windows.push_back({.stride = op.integers("window_strides")[i],
                                   .padding_low = builder.fixed(op.sizes("padding")[2 * i], "its padding"),
                                   .input_dilation = op.integers("lhs_dilation")[i],
                                   .kernel_dilation = op.integers("rhs_dilation")[i],
                                   .reversed = op.integers("window_reversal")[i] != 0});
  }
  return convolution;
}

// Read apart, each part of the index vectors varies with its own axes only.
Tensors index_parts(const ir::Graph& graph, TensorId indices, int64_t vector_dimension) {
  // The pieces of a concatenation are consecutive nodes, and come shortly before their reader.
  constexpr size_t kLongestSearch = 64;
  const std::vector<int64_t>& shape = graph.type_of(indices).shape;
  if (vector_dimension >= std::ssize(shape) || shape[vector_dimension] < 2) return {};
  std::vector<int64_t> part_shape = shape;
  part_shape[vector_dimension] = 1;
  Tensors parts;
  for (const ir::Node& node : std::span(graph.nodes).last(std::min(graph.nodes.size(), kLongestSearch))) {
    const auto* compute = std::get_if<ir::Compute>(&node);
    if (compute == nullptr || compute->stores[0].tensor != indices) continue;
    const ir::Store& store = compute->stores[0];
    const ir::Scalar& piece = compute->body[store.value];
    if (!store.is_plain() || !piece.is_plain_load() || !piece.guard.always()) return {};
    if (graph.type_of(piece.source).shape != part_shape) return {};
    std::vector<ir::Expr> next_place = piece.indices;
    next_place[vector_dimension] = std::ssize(parts);
    if (store.indices != next_place) return {};
    parts.push_back(piece.source);
  }
  return std::ssize(parts) == shape[vector_dimension] ? parts : Tensors{};
}

TensorId import_single(const ops::Builder& builder, const Op& op, const ir::Type& type, const Tensors& x) {
  if (const auto function = scalar_function(op, type.element)) return ops::map(builder, type, x, *function);
  const std::string& name = op.name;
  if (name == "constant" && !op.varying_attributes.empty())
    return ops::size_value(builder, type.element, op.sizes("value")[0]);
  if (name == "constant") return ops::constant(builder, type, op.literal("value").bytes);
  if (name == "iota") return ops::iota(builder, type, op.integer("iota_dimension"));
  if (name == "broadcast_in_dim") return ops::broadcast(builder, type, x[0], op.integers("broadcast_dimensions"));
  if (name == "transpose") return ops::transpose(builder, type, x[0], op.integers("permutation"));
  if (name == "reshape") return ops::reshape(builder, type, x[0]);
  if (name == "slice") return ops::slice(builder, type, x[0], op.sizes("start_indices"), op.integers("strides"));
  if (name == "reverse") return ops::reverse(builder, type, x[0], op.integers("dimensions"));
  if (name == "pad") {
    return ops::pad(builder, type, x[0], x[1], op.sizes("edge_padding_low"), op.integers("interior_padding"));
  }
  if (name == "dynamic_slice") return ops::dynamic_slice(builder, type, x[0], std::span(x).subspan(1));
  if (name == "dynamic_update_slice") return ops::dynamic_update_slice(builder, x[0], x[1], std::span(x).subspan(2));
  if (name == "gather") {
    return ops::gather(
        builder, type, x[0],
        {x[1], op.integer("index_vector_dim"), op.integers("offset_dims"), op.integers("collapsed_slice_dims"),
         op.integers("operand_batching_dims"), op.integers("start_indices_batching_dims"),
         op.integers("start_index_map"), index_parts(builder.graph, x[1], op.integer("index_vector_dim"))});
  }
  if (name == "concatenate") return ops::concatenate(builder, type, x, op.integer("dimension"));
  if (name == "dot_general") {
    return ops::dot(builder, type, x[0], x[1],
                    {op.integers("lhs_batching_dimensions"), op.integers("rhs_batching_dimensions"),
                     op.integers("lhs_contracting_dimensions"), op.integers("rhs_contracting_dimensions"),
                     allows_tf32(builder.graph.needs, op)});
  }
  if (name == "convolution") return ops::convolution(builder, type, x[0], x[1], convolution_of(builder, op));
  throw SourceError(op.location, "{} is not supported", name);
}

ops::RegionFunction function_of(const Enclosure& enclosure, const stablehlo::Region& region) {
  return [&](ir::Compute& compute, const std::vector<ir::ScalarId>& arguments) {
    return inline_region(enclosure, region, compute, arguments);
  };
}

// `operands` are the inputs and then the initial values.
ops::Reduce reduce_of(const Enclosure& enclosure, const Op& op, std::span<const TensorId> operands,
                      const Types& results) {
  return {results, operands.first(op.results.size()), operands.last(op.results.size()),
          function_of(enclosure, op.regions.back()), combiners_of(op.regions.back())};
}

std::vector<ops::PoolingWindow> windows_of(const Op& op) {
  std::vector<ops::PoolingWindow> windows;
  const std::vector<ir::Expr> padding = op.sizes("padding");
  for (const ir::Expr& size : op.sizes("window_dimensions")) {
    const size_t i = windows.size();
    ops::Window window{.stride = op.integers("window_strides")[i], .padding_low = padding[2 * i].offset()};
    if (op.name == "reduce_window") {
      window.input_dilation = op.integers("base_dilations")[i];
      window.kernel_dilation = op.integers("window_dilations")[i];
    }
    windows.push_back({window, size, padding[2 * i]});
  }
  return windows;
}

Tensors import_scatter(const ops::Builder& builder, const Enclosure& enclosure, const Op& op, const Tensors& x,
                       const Types& results) {
  const size_t count = op.results.size();
  const ops::Scatter scatter{
      .results = results,
      .operands = std::span(x).first(count),
      .updates = std::span(x).last(count),
      .map = {x[count], op.integer("index_vector_dim"), op.integers("update_window_dims"),
              op.integers("inserted_window_dims"), op.integers("input_batching_dims"),
              op.integers("scatter_indices_batching_dims"), op.integers("scatter_dims_to_operand_dims"),
              index_parts(builder.graph, x[count], op.integer("index_vector_dim"))},
      .has_unique_indices = op.integer("unique_indices") != 0,
      .drops_whole_windows = op.attributes.contains("drops_whole_windows"),
      .accumulates = op.attributes.contains("accumulator"),
  };
  return ops::scatter(builder, scatter, function_of(enclosure, op.regions[0]));
}

TensorId import_map(const ops::Builder& builder, const Enclosure& enclosure, const Op& op, const Tensors& x,
                    const ir::Type& result) {
  return builder.define(result, [&](ir::Compute& compute, const auto& indices) {
    std::vector<ir::ScalarId> elements;
    for (TensorId operand : x) elements.push_back(builder.graph.load(compute, operand, indices));
    return inline_region(enclosure, op.regions[0], compute, elements)[0];
  });
}

}  // namespace

Tensors import_tensor_op(const ops::Builder& builder, const Enclosure& enclosure, const Op& op, const Tensors& operands,
                         const Types& results) {
  const std::string& name = op.name;
  if (name == "reduce")
    return ops::reduce(builder, reduce_of(enclosure, op, operands, results), op.integers("dimensions"));
  if (name == "reduce_window")
    return ops::reduce_window(builder, reduce_of(enclosure, op, operands, results), windows_of(op));
  if (name == "select_and_scatter") {
    return {ops::select_and_scatter(builder, operands[0], function_of(enclosure, op.regions[0]),
                                    reduce_of(enclosure, op, std::span(operands).subspan(1), results), windows_of(op))};
  }
  if (name == "scatter") return import_scatter(builder, enclosure, op, operands, results);
  if (name == "map") return {import_map(builder, enclosure, op, operands, results[0])};
  if (op.results.size() != 1) throw SourceError(op.location, "{} is not supported", name);
  return {import_single(builder, op, results[0], operands)};
}

}  // namespace steppe::import
