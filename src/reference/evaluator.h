// Walks a module's ops. The arithmetic is a parameter, so that one walk serves values and their error bounds.
#pragma once

#include <array>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "reference/elementwise.h"
#include "reference/indexing.h"
#include "reference/tensor.h"
#include "stablehlo/op_list.h"
#include "steppe/array.h"

namespace steppe::reference {

// Throws InputError unless the arguments are dense and are those that `function` takes.
void check_arguments(const stablehlo::Function& function, std::span<const ArrayView> arguments);

// For each op of a function's body, the values that nothing needs after it.
std::vector<std::vector<stablehlo::ValueId>> dead_after_each_op(const stablehlo::Region& body);

// The op, if the region only applies one commutative op to its two arguments. Otherwise null.
const stablehlo::Op* single_combiner(const stablehlo::Region& region);

// An Arithmetic has a type Element and these static functions:
//   exactly(type, scalar)             the element for a known value
//   function(op, signature)           an elementwise op, as a callable that takes a span of elements
//   sum(type, terms), product(...)    of floats, in no particular order
//   contract(op, lhs, rhs, result)    fills in a dot_general or a convolution
template <typename Arithmetic>
class Evaluator {
 public:
  using Element = Arithmetic::Element;
  using Value = std::shared_ptr<const Tensor<Element>>;
  using Values = std::vector<Value>;

  static Values run_main(const stablehlo::Module& module, std::span<const ArrayView> arguments) {
    check_arguments(module.main(), arguments);
    Values values;
    for (const ArrayView& argument : arguments) values.push_back(read(argument.type, argument.data, false));
    return Evaluator(module, module.main()).run_body(std::move(values));
  }

 private:
  using Op = stablehlo::Op;

  Evaluator(const stablehlo::Module& module, const stablehlo::Function& function)
      : module_(module), function_(function), values_(function.value_types.size()) {}

  static Value share(TensorType type, std::vector<Element> elements) {
    return std::make_shared<const Tensor<Element>>(Tensor<Element>{std::move(type), std::move(elements)});
  }

  static Value read(const TensorType& type, const void* data, bool splat) {
    std::vector<Element> elements(type.element_count());
    for (int64_t i = 0; i < std::ssize(elements); ++i) {
      elements[i] = Arithmetic::exactly(type.element, load(type.element, data, splat ? 0 : i));
    }
    return share(type, std::move(elements));
  }

  Values look_up(const std::vector<stablehlo::ValueId>& ids) const {
    Values found;
    found.reserve(ids.size());
    for (stablehlo::ValueId id : ids) found.push_back(values_[id]);
    return found;
  }

  void define(const std::vector<stablehlo::ValueId>& ids, Values values) {
    STEPPE_INVARIANT(ids.size() == values.size());
    for (size_t i = 0; i < ids.size(); ++i) values_[ids[i]] = std::move(values[i]);
  }

  Values run_body(Values arguments) {
    const stablehlo::Region& body = function_.body;
    const auto dead = dead_after_each_op(body);
    define(body.arguments, std::move(arguments));
    for (size_t i = 0; i < body.ops.size(); ++i) {
      define(body.ops[i].results, evaluate(body.ops[i]));
      for (stablehlo::ValueId id : dead[i]) values_[id].reset();
    }
    return look_up(body.results);
  }

  Values run_region(const stablehlo::Region& region, Values arguments) {
    define(region.arguments, std::move(arguments));
    for (const Op& op : region.ops) define(op.results, evaluate(op));
    return look_up(region.results);
  }

  Values evaluate(const Op& op) {
    Values operands = look_up(op.operands);
    if (op.name == "call") return Evaluator(module_, module_.callee(op)).run_body(std::move(operands));
    if (op.name == "optimization_barrier") return operands;
    if (op.name == "reduce") return reduce(op, operands);

    const TensorType& type = function_.value_types[op.results.at(0)];
    if (type.element_count() == 0) return {share(type, {})};
    if (op.name == "constant") return {read(type, op.literal("value").bytes->data(), op.literal("value").splat)};
    if (op.name == "iota") return {iota(op, type)};
    if (op.name == "reshape") return {share(type, operands[0]->elements)};
    if (op.name == "broadcast_in_dim" || op.name == "transpose" || op.name == "slice" || op.name == "reverse") {
      return {rearrange(op, *operands[0], type)};
    }
    if (op.name == "pad") return {pad(op, *operands[0], operands[1]->elements[0], type)};
    if (op.name == "concatenate") return {concatenate(op, operands, type)};
    if (op.name == "dot_general" || op.name == "convolution") return {contract(op, operands, type)};
    return {elementwise(op, operands, type)};
  }

  static Value iota(const Op& op, const TensorType& type) {
    const std::vector<int64_t> counted = {op.integer("iota_dimension")};
    const std::vector<int64_t> steps = positions_along(type.shape, counted);
    std::vector<Element> elements(type.element_count());
    for (int64_t start : positions_along(type.shape, other_dimensions(type.shape, counted))) {
      for (size_t i = 0; i < steps.size(); ++i) {
        const Scalar index = convert({ElementType::kInt64, type.element}, Scalar::integer(ElementType::kInt64, i));
        elements[start + steps[i]] = Arithmetic::exactly(type.element, index);
      }
    }
    return share(type, std::move(elements));
  }

  static void copy(const std::vector<Pair>& moves, const Tensor<Element>& from, std::vector<Element>& to) {
    for (const Pair& move : moves) to[move.second] = from.elements[move.first];
  }

  static Value rearrange(const Op& op, const Tensor<Element>& operand, const TensorType& type) {
    std::vector<Element> elements(type.element_count());
    copy(rearranged(op, operand.type.shape, type.shape), operand, elements);
    return share(type, std::move(elements));
  }

  static Value pad(const Op& op, const Tensor<Element>& operand, const Element& fill, const TensorType& type) {
    std::vector<Element> elements(type.element_count(), fill);
    copy(padded(op, operand.type.shape, type.shape), operand, elements);
    return share(type, std::move(elements));
  }

  static Value concatenate(const Op& op, const Values& operands, const TensorType& type) {
    const int64_t dimension = op.integer("dimension");
    std::vector<Element> elements(type.element_count());
    int64_t start = 0;
    for (const Value& operand : operands) {
      copy(concatenated(operand->type.shape, type.shape, dimension, start), *operand, elements);
      start += operand->type.shape[dimension];
    }
    return share(type, std::move(elements));
  }

  // A scalar operand, which select and clamp allow, stands for all elements.
  static Value elementwise(const Op& op, const Values& operands, const TensorType& type) {
    if (operands.empty()) throw SourceError(op.location, "the reference has no {}", op.name);
    const auto function = Arithmetic::function(op, {operands.back()->type.element, type.element});
    std::vector<Element> elements(type.element_count());
    std::vector<Element> inputs(operands.size());
    for (size_t i = 0; i < elements.size(); ++i) {
      for (size_t k = 0; k < operands.size(); ++k) {
        inputs[k] = operands[k]->elements[operands[k]->type.shape.empty() ? 0 : i];
      }
      elements[i] = function(inputs);
    }
    return share(type, std::move(elements));
  }

  static Value converted(const Value& value, ElementType element) {
    if (value->type.element == element) return value;
    return elementwise({.name = "convert"}, {value}, {element, value->type.shape});
  }

  // Floats are multiplied as they are, even for a narrower result. All else takes the result's type first.
  static Value contract(const Op& op, Values operands, const TensorType& type) {
    for (Value& operand : operands) {
      if (!is_float(operand->type.element) || !is_float(type.element)) operand = converted(operand, type.element);
    }
    Tensor<Element> result = {type, std::vector<Element>(type.element_count())};
    Arithmetic::contract(op, *operands[0], *operands[1], result);
    return share(type, std::move(result.elements));
  }

  Values reduce(const Op& op, Values operands) {
    const size_t count = op.results.size();
    std::vector<Tensor<Element>> results;
    for (size_t k = 0; k < count; ++k) {
      results.push_back({function_.value_types[op.results[k]], {}});
      operands[k] = converted(operands[k], results[k].type.element);
      operands[count + k] = converted(operands[count + k], results[k].type.element);
    }
    if (results[0].type.element_count() != 0) {
      const Shape& shape = operands[0]->type.shape;
      const std::vector<int64_t>& dimensions = op.integers("dimensions");
      const std::vector<int64_t> steps = positions_along(shape, dimensions);
      // For each input, its init value and then one slice of it.
      std::vector<std::vector<Element>> slices(count);
      for (int64_t start : positions_along(shape, other_dimensions(shape, dimensions))) {
        for (size_t k = 0; k < count; ++k) {
          slices[k] = operands[count + k]->elements;
          for (int64_t step : steps) slices[k].push_back(operands[k]->elements[start + step]);
        }
        const std::vector<Element> folded = fold(op.regions[0], slices);
        for (size_t k = 0; k < count; ++k) results[k].elements.push_back(folded[k]);
      }
    }
    Values values;
    for (Tensor<Element>& result : results) values.push_back(share(result.type, std::move(result.elements)));
    return values;
  }

  static Element combine(const Op& combiner, ElementType type, const std::vector<Element>& slice) {
    if (is_float(type) && combiner.name == "add") return Arithmetic::sum(type, slice);
    if (is_float(type) && combiner.name == "multiply") return Arithmetic::product(type, slice);
    const auto function = Arithmetic::function(combiner, {type, type});
    Element total = slice[0];
    for (size_t i = 1; i < slice.size(); ++i) total = function(std::array{total, slice[i]});
    return total;
  }

  std::vector<Element> fold(const stablehlo::Region& region, const std::vector<std::vector<Element>>& slices) {
    const auto type_of = [&](size_t k) { return function_.value_types[region.arguments[k]]; };
    if (const Op* combiner = single_combiner(region)) return {combine(*combiner, type_of(0).element, slices[0])};

    Values totals;
    for (size_t i = 0; i < slices[0].size(); ++i) {
      for (size_t k = 0; k < slices.size(); ++k) totals.push_back(share(type_of(k), {slices[k][i]}));
      if (i > 0) totals = run_region(region, std::move(totals));
    }
    std::vector<Element> folded;
    for (const Value& total : totals) folded.push_back(total->elements[0]);
    return folded;
  }

  const stablehlo::Module& module_;
  const stablehlo::Function& function_;
  Values values_;
};

}  // namespace steppe::reference
