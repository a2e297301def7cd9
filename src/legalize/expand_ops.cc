#include <map>
#include <string_view>

#include "legalize/elementwise.h"
#include "legalize/expansions.h"
#include "legalize/passes.h"
#include "legalize/rewriter.h"

namespace steppe::legalize {
namespace {

using enum ElementType;
using Expansion = Values (*)(const Site&);

Values zeros(const Site& site) { return {site.builder.number(site.results[0].element, 0)}; }

// A collective of one device gives its operands, which a reduction may widen.
Values operands_as_results(const Site& site) {
  Values results;
  for (size_t i = 0; i < site.results.size(); ++i) results.push_back(convert(site.operands[i], site.results[i].element));
  return results;
}

Values dimension_size(const Site& site) {
  return {site.builder.constant_bits(kInt32, site.operands[0].shape()[site.op.integer("dimension")])};
}

// The high half of a product.
Values multiply_high(const Site& site) {
  const ElementType type = site.results[0].element;
  const Value a = convert(site.operands[0], kUInt64);
  const Value b = convert(site.operands[1], kUInt64);
  if (bit_width(type) < 64) return {convert((a * b) >> bit_width(type), type)};
  const auto low = [](Value x) { return x & low_bits(32); };
  const Value middle = ((a >> 32) * low(b)) + ((low(a) * low(b)) >> 32);
  const Value high = ((a >> 32) * (b >> 32)) + (middle >> 32) + (((low(a) * (b >> 32)) + low(middle)) >> 32);
  if (type == kUInt64) return {high};
  return {convert(high - select(site.operands[0] < 0, b, 0) - select(site.operands[1] < 0, a, 0), type)};
}

const std::map<std::string_view, Expansion>& expansions() {
  static const std::map<std::string_view, Expansion> kExpansions = {
      {"after_all", zeros},
      {"all_gather", operands_as_results},
      {"all_reduce", operands_as_results},
      {"all_to_all", operands_as_results},
      {"batch_norm_grad", expand_batch_norm_grad},
      {"batch_norm_inference", expand_batch_norm_inference},
      {"batch_norm_training", expand_batch_norm_training},
      {"bitcast_convert", expand_bitcast},
      {"collective_broadcast", operands_as_results},
      {"collective_permute",
       [](const Site& site) { return site.op.integers("source_target_pairs").empty() ? zeros(site) : site.operands; }},
      {"create_token", zeros},
      {"get_dimension_size", dimension_size},
      {"partition_id", zeros},
      {"reduce_scatter", operands_as_results},
      {"replica_id", zeros},
      {"rng", expand_rng},
      {"rng_bit_generator", expand_rng_bit_generator},
      {"chlo.mulhi", multiply_high},
      {"chlo.ragged_dot", expand_ragged_dot},
  };
  return kExpansions;
}

class Expander final : public Rewriter {
 public:
  Expander(const stablehlo::Module& module, const std::vector<bool>& is_inlined)
      : Rewriter(module.main()), module_(module), is_inlined_(is_inlined) {}

 private:
  Values rewrite(const Op& op) override {
    if (op.name == "call" && is_inlined_[module_.function_index.at(op.text("callee"))]) {
      return splice(module_.callee(op), parts_of(op.operands));
    }
    if (needs_expansion(source(), op)) {
      return expansions().at(op.name)({builder(), op, parts_of(op.operands), part_types_of(op.results)});
    }
    if (!touches(op, [](ElementType type) { return !is_native(type); })) return copy(op);
    if (op.name == "reduce" || op.name == "reduce_window" || op.name == "scatter") return promote_operands(op);
    return op.name == "select_and_scatter" ? select_then_scatter(op) : copy(op);
  }

  // The region may combine in a wider type, and the importer converts only native ones.
  Values promote_operands(const Op& op) {
    Values operands = parts_of(op.operands);
    const Types results = part_types_of(op.results);
    for (size_t i = 0; i < results.size(); ++i) {
      for (const size_t index : {i, operands.size() - results.size() + i}) {
        operands[index] = convert(operands[index], results[i].element);
      }
    }
    return builder().add(op.name, results, operands, op.attributes, {copy(op.regions[0])});
  }

  // select_and_scatter takes one operand, but these two ops take as many as a value has parts.
  Values select_then_scatter(const Op& op) {
    const Values x = parts_of(op.operands);
    const TensorType result = type_of(op.results[0]);
    const int64_t count = x[1].type().element_count();
    const Values operands = {broadcast(convert(x[2], result.element), {result.element_count()}, {}),
                             reshape(selected_positions(op), {count, 1}),
                             reshape(convert(x[1], result.element), {count})};
    const Attributes attributes = {{"update_window_dims", Integers{}},
                                   {"inserted_window_dims", Integers{0}},
                                   {"input_batching_dims", Integers{}},
                                   {"scatter_indices_batching_dims", Integers{}},
                                   {"scatter_dims_to_operand_dims", Integers{0}},
                                   {"index_vector_dim", int64_t{1}},
                                   {"indices_are_sorted", int64_t{0}},
                                   {"unique_indices", int64_t{0}}};
    const Values flat = builder().add("scatter", {operands[0].type()}, operands, attributes, {copy(op.regions[1])});
    return {reshape(flat[0], result.shape)};
  }

  // Gives -1 for a window of padding alone, which a scatter drops.
  Value selected_positions(const Op& op) {
    const Values x = parts_of(op.operands);
    const Value none = builder().number(kInt64, -1);
    const stablehlo::Region choose = builder().region(types_of({x[2], none, x[2], none}), [&](const Values& y) {
      const Value stays = (y[3] < 0) | ((y[1] >= 0) & splice(op.regions[0], {y[0], y[2]})[0]);
      return Values{select(stays, y[0], y[2]), select(stays, y[1], y[3])};
    });
    Attributes attributes = op.attributes;
    attributes["base_dilations"] = attributes["window_dilations"] = Integers(x[0].shape().size(), 1);
    return builder().add("reduce_window", {x[1].type(), {kInt64, x[1].shape()}},
                         {x[0], positions(builder(), {kInt64, x[0].shape()}), x[2], none}, attributes, {choose})[1];
  }

  const stablehlo::Module& module_;
  const std::vector<bool>& is_inlined_;
};

}  // namespace

bool needs_expansion(const stablehlo::Function& function, const Op& op) {
  if (op.name != "bitcast_convert") return expansions().contains(op.name);
  const ElementType from = function.value_types[op.operands[0]].element;
  const ElementType to = function.value_types[op.results[0]].element;
  return !is_native(from) || !is_native(to) || bit_width(from) != bit_width(to);
}

stablehlo::Function expand_ops(const stablehlo::Module& module, const std::vector<bool>& is_inlined) {
  return Expander(module, is_inlined).run();
}

}  // namespace steppe::legalize
