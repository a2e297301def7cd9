#include "legalize/elementwise.h"
#include "legalize/expansions.h"
#include "legalize/passes.h"
#include "legalize/rewriter.h"

namespace steppe::legalize {
namespace {

using enum ElementType;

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
      const Site site{builder(), op, parts_of(op.operands), part_types_of(op.results)};
      if (op.name == "exp2" || op.name == "log2") return expand_base_two(site);
      if (op.name == "bitcast_convert") return expand_bitcast(site);
      return op.name == "rng" ? expand_rng(site) : expand_rng_bit_generator(site);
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
    const Values operands = {spread(convert(x[2], result.element), {result.element_count()}),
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
  if (op.name == "exp2" || op.name == "log2") return true;
  if (op.name != "bitcast_convert") return op.name == "rng" || op.name == "rng_bit_generator";
  const ElementType from = function.value_types[op.operands[0]].element;
  const ElementType to = function.value_types[op.results[0]].element;
  return !is_native(from) || !is_native(to) || bit_width(from) != bit_width(to);
}

stablehlo::Function expand_ops(const stablehlo::Module& module, const std::vector<bool>& is_inlined) {
  return Expander(module, is_inlined).run();
}

}  // namespace steppe::legalize
