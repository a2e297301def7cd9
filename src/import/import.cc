#include "import/import.h"

#include <set>

#include "import/scalar_ops.h"
#include "import/scalar_region.h"
#include "ops/contraction.h"
#include "ops/movement.h"
#include "ops/reduce.h"

namespace steppe::import {
namespace {

using ir::TensorId;
using stablehlo::Op;
using Tensors = std::vector<TensorId>;

ops::Convolution convolution_of(const Op& op) {
  ops::Convolution convolution{
      .input = {op.integer("input_batch_dimension"), op.integer("input_feature_dimension"),
                op.integers("input_spatial_dimensions")},
      .kernel = {op.integer("kernel_output_feature_dimension"), op.integer("kernel_input_feature_dimension"),
                 op.integers("kernel_spatial_dimensions")},
      .output = {op.integer("output_batch_dimension"), op.integer("output_feature_dimension"),
                 op.integers("output_spatial_dimensions")},
      .feature_groups = op.integer("feature_group_count"),
      .batch_groups = op.integer("batch_group_count"),
  };
  for (size_t i = 0; i < convolution.input.spatial.size(); ++i) {
    convolution.windows.push_back({.stride = op.integers("window_strides")[i],
                                   .padding_low = op.integers("padding")[2 * i],
                                   .input_dilation = op.integers("lhs_dilation")[i],
                                   .kernel_dilation = op.integers("rhs_dilation")[i],
                                   .reversed = op.integers("window_reversal")[i] != 0});
  }
  return convolution;
}

TensorId import_single(const ops::Builder& builder, const Op& op, const TensorType& type, const Tensors& x) {
  if (const auto function = scalar_function(op, type.element)) return ops::map(builder, type, x, *function);
  const std::string& name = op.name;
  if (name == "constant") return ops::constant(builder, type, op.literal("value").bytes);
  if (name == "iota") return ops::iota(builder, type, op.integer("iota_dimension"));
  if (name == "broadcast_in_dim") return ops::broadcast(builder, type, x[0], op.integers("broadcast_dimensions"));
  if (name == "transpose") return ops::transpose(builder, type, x[0], op.integers("permutation"));
  if (name == "reshape") return ops::reshape(builder, type, x[0]);
  if (name == "slice") return ops::slice(builder, type, x[0], op.integers("start_indices"), op.integers("strides"));
  if (name == "reverse") return ops::reverse(builder, type, x[0], op.integers("dimensions"));
  if (name == "pad") {
    return ops::pad(builder, type, x[0], x[1], op.integers("edge_padding_low"), op.integers("interior_padding"));
  }
  if (name == "concatenate") return ops::concatenate(builder, type, x, op.integer("dimension"));
  if (name == "dot_general") {
    return ops::dot(builder, type, x[0], x[1],
                    {op.integers("lhs_batching_dimensions"), op.integers("rhs_batching_dimensions"),
                     op.integers("lhs_contracting_dimensions"), op.integers("rhs_contracting_dimensions")});
  }
  if (name == "convolution") return ops::convolution(builder, type, x[0], x[1], convolution_of(op));
  throw SourceError(op.location, "{} is not supported", name);
}

Tensors import_reduce(const ops::Builder& builder, const Enclosure& enclosure, const Op& op, const Tensors& operands) {
  ops::Reduce reduce{.inputs = std::span(operands).first(op.results.size()),
                     .initials = std::span(operands).last(op.results.size()),
                     .dimensions = op.integers("dimensions")};
  for (stablehlo::ValueId result : op.results) reduce.results.push_back(enclosure.function.value_types[result]);
  if (const auto combiners = combiners_of(op.regions[0])) return ops::reduce(builder, reduce, *combiners);
  return ops::fold(builder, reduce, [&](ir::Compute& compute, const std::vector<ir::ScalarId>& arguments) {
    return inline_region(enclosure, op.regions[0], compute, arguments);
  });
}

class Importer {
 public:
  explicit Importer(const stablehlo::Module& module) : module_(module) {}

  ir::Graph run() && {
    const stablehlo::Function& main = module_.main();
    for (stablehlo::ValueId argument : main.body.arguments) {
      graph_.arguments.push_back(graph_.add_tensor(main.value_types[argument]));
    }
    // Each result is a buffer of its own, so one that is already something else gets a copy.
    std::set<TensorId> taken(graph_.arguments.begin(), graph_.arguments.end());
    for (TensorId result : import_function(main, graph_.arguments)) {
      if (!taken.insert(result).second || graph_.tensors[result].constant) {
        const TensorType type = graph_.type_of(result);
        result = ops::reshape({graph_, {main.location, "return"}}, type, result);
      }
      graph_.results.push_back(result);
    }
    return std::move(graph_);
  }

 private:
  Tensors import_function(const stablehlo::Function& function, const Tensors& arguments) {
    Tensors tensors(function.value_types.size());
    const auto tensors_of = [&](const std::vector<stablehlo::ValueId>& values) {
      Tensors result;
      for (stablehlo::ValueId value : values) result.push_back(tensors[value]);
      return result;
    };
    for (size_t i = 0; i < arguments.size(); ++i) tensors[function.body.arguments[i]] = arguments[i];
    for (const Op& op : function.body.ops) {
      const Tensors results = import_op({module_, function, graph_, tensors}, op, tensors_of(op.operands));
      for (size_t i = 0; i < results.size(); ++i) tensors[op.results[i]] = results[i];
    }
    return tensors_of(function.body.results);
  }

  Tensors import_op(const Enclosure& enclosure, const Op& op, const Tensors& operands) {
    if (op.name == "call") return import_function(module_.callee(op), operands);
    if (op.name == "optimization_barrier") return operands;
    const ops::Builder builder{graph_, {op.location, op.name}};
    try {
      if (op.name == "reduce") return import_reduce(builder, enclosure, op, operands);
      return {import_single(builder, op, enclosure.function.value_types[op.results[0]], operands)};
    } catch (const SourceError&) {
      throw;
    } catch (const InputError& error) {
      throw SourceError(op.location, "{}: {}", op.name, error.what());
    }
  }

  const stablehlo::Module& module_;
  ir::Graph graph_;
};

}  // namespace

ir::Graph import_module(const stablehlo::Module& module) { return Importer(module).run(); }

}  // namespace steppe::import
