// Walks a module's ops. The arithmetic is a parameter, so that one walk serves values and their error bounds.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "reference/elementwise.h"
#include "reference/indexed_ops.h"
#include "reference/indexing.h"
#include "reference/parts.h"
#include "reference/reduction_ops.h"
#include "reference/scalar_region.h"
#include "reference/sort_ops.h"
#include "reference/tensor.h"
#include "reference/whole_tensor_ops.h"
#include "stablehlo/op_list.h"
#include "steppe/array.h"

namespace steppe::reference {

// Throws InputError unless the arguments are dense and are those that `function` takes.
void check_arguments(const stablehlo::Function& function, std::span<const ArrayView> arguments);

// For each op of a function's body, the values that nothing needs after it.
std::vector<std::vector<stablehlo::ValueId>> dead_after_each_op(const stablehlo::Region& body);

// The op, if the region only applies one commutative op to its two arguments. Otherwise null.
const stablehlo::Op* single_combiner(const stablehlo::Region& region);

// The regions of a case or an if that a selector within these bounds could choose.
std::vector<size_t> possible_branches(const stablehlo::Op& op, const Interval& selector);

// The function that orders the elements. Throws SourceError unless the op is a well-formed ApproxTopK.
const stablehlo::Function& top_k_comparator(const stablehlo::Module& module, const stablehlo::Function& caller,
                                            const stablehlo::Op& op);

// An Arithmetic has a type Element and these static functions:
//   exactly(type, scalar)             the element for a known value
//   function(op, signature)           an elementwise op, as a callable that takes a span of elements
//   sum(type, terms), product(...)    of floats, in no particular order
//   contract(op, lhs, rhs, result)    fills in a dot_general or a convolution
//   bounds(type, element)             the interval of the values that it stands for
//   either(type, a, b)                an element for both, or `a` unless the constant kHasChoices is true
//   anything(type)                    an element for every value, needed only where `bounds` gave more than a point
// Its type Real is the Arithmetic of the parts of its elements, which also has
//   estimated(estimate)               the element for a value with these bounds
template <typename Arithmetic>
class Evaluator {
 public:
  using Element = Arithmetic::Element;
  using Value = SharedTensor<Element>;
  using Values = std::vector<Value>;

  static Values run_main(const stablehlo::Module& module, std::span<const ArrayView> arguments) {
    check_arguments(module.main(), arguments);
    Values values;
    for (const ArrayView& argument : arguments) values.push_back(read(argument.type, argument.data, false));
    return Evaluator(module, module.main()).run_body(std::move(values));
  }

 private:
  using Op = stablehlo::Op;
  using Real = Arithmetic::Real;

  Evaluator(const stablehlo::Module& module, const stablehlo::Function& function)
      : module_(module), function_(function), values_(function.value_types.size()) {}

  static Value share(TensorType type, std::vector<Element> elements) {
    return std::make_shared<const Tensor<Element>>(Tensor<Element>{std::move(type), std::move(elements)});
  }

  static Value share(Tensor<Element> tensor) { return std::make_shared<const Tensor<Element>>(std::move(tensor)); }

  static Values share_all(std::vector<Tensor<Element>> tensors) {
    Values values;
    for (Tensor<Element>& tensor : tensors) values.push_back(share(std::move(tensor)));
    return values;
  }

  static Value read(const TensorType& type, const void* data, bool splat) {
    const ElementType part = part_type(type.element);
    return share(from_parts<Element>(type, [&](int64_t i) {
      return Real::exactly(part, load(part, data, splat ? i % part_count(type.element) : i));
    }));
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
    if (op.name == "identity" || op.name == "optimization_barrier") return operands;
    if (op.name == "while") return loop(op, std::move(operands));
    if (op.is_control_flow()) return branch(op, *operands[0]);
    if (op.name == "map") return {map(op, operands)};
    if (op.name == "custom_call") return approximate_top_k(op, operands);
    if (is_whole_tensor_op(op)) return estimate(op, operands);
    if (!op.regions.empty()) return share_all(apply_regions(op, std::move(operands)));
    if (op.name == "chlo.top_k") return top_k(op, operands[0]);

    const TensorType& type = function_.value_types[op.results.at(0)];
    if (type.element_count() == 0) return {share(type, {})};
    if (op.name == "constant") return {read(type, op.literal("value").bytes->data(), op.literal("value").splat)};
    if (op.name == "iota") return {iota(op.integer("iota_dimension"), type)};
    if (op.name == "reshape") return {share(type, operands[0]->elements)};
    if (op.name == "broadcast_in_dim" || op.name == "transpose" || op.name == "slice" || op.name == "reverse") {
      return {rearrange(op, *operands[0], type)};
    }
    if (op.name == "pad") return {pad(op, *operands[0], operands[1]->elements[0], type)};
    if (op.name == "concatenate") return {concatenate(op, operands, type)};
    if (op.name == "dot_general" || op.name == "convolution") return {contract(op, operands, type)};
    if (op.name == "gather") return {share(IndexedOps<Arithmetic>::gather(op, operands, type))};
    if (op.name == "dynamic_slice") return {share(IndexedOps<Arithmetic>::dynamic_slice(operands, type))};
    if (op.name == "dynamic_update_slice") return {share(IndexedOps<Arithmetic>::dynamic_update_slice(operands))};
    return {elementwise(op, operands, type)};
  }

  static Value iota(int64_t dimension, const TensorType& type) {
    if (type.element_count() == 0) return share(type, {});
    const std::vector<int64_t> counted = {dimension};
    const std::vector<int64_t> steps = positions_along(type.shape, counted);
    std::vector<Element> elements(type.element_count());
    for (int64_t start : positions_along(type.shape, other_dimensions(type.shape, counted))) {
      for (size_t i = 0; i < steps.size(); ++i) {
        const Scalar index =
            convert({ElementType::kInt64, part_type(type.element)}, Scalar::integer(ElementType::kInt64, i));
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

  static Values top_k(const Op& op, const Value& operand) {
    const Shape& shape = operand->type.shape;
    const Values operand_and_indices = {operand, iota(std::ssize(shape) - 1, {ElementType::kInt32, shape})};
    return share_all(SortOps<Arithmetic>::top_k(op, operand_and_indices));
  }

  Values estimate(const Op& op, const Values& operands) const {
    std::vector<PartBounds> bounds;
    for (const Value& operand : operands) {
      const ElementType type = operand->type.element;
      PartBounds& parts = bounds.emplace_back(PartBounds{operand->type, {}});
      for (int64_t i = 0; i < std::ssize(operand->elements) * part_count(type); ++i) {
        parts.elements.push_back(Real::bounds(part_type(type), part_at(*operand, i)));
      }
    }
    Values results;
    for (const Estimates& estimates : estimate_results(op, bounds, function_.value_types[op.results.back()])) {
      results.push_back(share(from_parts<Element>(function_.value_types[op.results[results.size()]],
                                                  [&](int64_t i) { return Real::estimated(estimates[i]); })));
    }
    return results;
  }

  Values approximate_top_k(const Op& op, const Values& operands) const {
    const stablehlo::Function& comparator = top_k_comparator(module_, function_, op);
    Evaluator inner(module_, comparator);
    return share_all(SortOps<Arithmetic>::exact_top_k(op, std::span(operands).first(op.results.size()),
                                                      inner.scalar_region(comparator.body),
                                                      function_.value_types[op.results[0]].shape));
  }

  Value map(const Op& op, const Values& operands) {
    const ScalarRegion<Arithmetic> region = scalar_region(op.regions[0]);
    Tensor<Element> result = {function_.value_types[op.results[0]], {}};
    std::vector<Element> arguments(operands.size());
    for (size_t i = 0; i < operands[0]->elements.size(); ++i) {
      for (size_t k = 0; k < operands.size(); ++k) arguments[k] = operands[k]->elements[i];
      result.elements.push_back(region(arguments)[0]);
    }
    return share(std::move(result));
  }

  ScalarRegion<Arithmetic> scalar_region(const stablehlo::Region& region) {
    const auto run = [this, &region](const std::vector<Element>& elements) {
      Values arguments;
      for (size_t i = 0; i < elements.size(); ++i) {
        arguments.push_back(share(function_.value_types[region.arguments[i]], {elements[i]}));
      }
      std::vector<Element> results;
      for (const Value& result : run_region(region, std::move(arguments))) results.push_back(result->elements[0]);
      return results;
    };
    return {run, single_combiner(region), function_.value_types[region.arguments[0]].element};
  }

  // The regions that combine elements may be of a wider type than the operands.
  std::vector<Tensor<Element>> apply_regions(const Op& op, Values operands) {
    const ScalarRegion<Arithmetic> first = scalar_region(op.regions[0]);
    if (op.name == "sort") return SortOps<Arithmetic>::sort(op, operands, first);

    const size_t count = op.results.size();
    const auto widen_from = [&](size_t start) {
      for (size_t k = 0; k < count; ++k) {
        operands[start + k] = converted(operands[start + k], function_.value_types[op.results[k]].element);
      }
    };
    widen_from(operands.size() - count);
    if (op.name == "select_and_scatter") {
      widen_from(1);
      return {ReductionOps<Arithmetic>::select_and_scatter(op, operands, first, scalar_region(op.regions[1]))};
    }
    widen_from(0);
    if (op.name == "scatter") return scatter(op, std::move(operands), first);
    const Shape& shape = function_.value_types[op.results[0]].shape;
    if (op.name == "reduce_window") return ReductionOps<Arithmetic>::reduce_window(op, operands, first, shape);
    STEPPE_INVARIANT(op.name == "reduce");
    return ReductionOps<Arithmetic>::reduce(op, operands, first, shape);
  }

  // Narrow floats accumulate in float32.
  static std::vector<Tensor<Element>> scatter(const Op& op, Values operands, const ScalarRegion<Arithmetic>& region) {
    const ElementType type = operands[0]->type.element;
    const ElementType wide = working_type(type);
    if (wide == type || !op.attributes.contains("accumulator"))
      return IndexedOps<Arithmetic>::scatter(op, operands, region);
    for (Value* floats : {&operands.front(), &operands.back()}) *floats = converted(*floats, wide);
    const Op accumulator{.name = op.text("accumulator")};
    return {*converted(share(IndexedOps<Arithmetic>::scatter(op, operands, {{}, &accumulator, wide})[0]), type)};
  }

  // If rounding could change the number of trips, nothing is known of the values that the body changes.
  Values loop(const Op& op, Values carried) {
    const stablehlo::Region& body = op.regions[1];
    std::optional<bool> goes_on;
    while (true) {
      goes_on = truth_of(Arithmetic::bounds(ElementType::kBool, run_region(op.regions[0], carried)[0]->elements[0]));
      if (goes_on != true) break;
      carried = run_region(body, std::move(carried));
    }
    for (size_t i = 0; !goes_on && i < carried.size(); ++i) {
      if (body.results[i] != body.arguments[i]) carried[i] = share(unknown_tensor<Arithmetic>(carried[i]->type));
    }
    return carried;
  }

  // Runs each branch that the selector could choose.
  Values branch(const Op& op, const Tensor<Element>& selector) {
    const Interval bounds = Arithmetic::bounds(selector.type.element, selector.elements[0]);
    Values results;
    for (size_t index : possible_branches(op, bounds)) {
      Values others = std::exchange(results, run_region(op.regions[index], {}));
      for (size_t k = 0; k < others.size(); ++k) {
        Tensor<Element> both = *results[k];
        for (size_t i = 0; i < both.elements.size(); ++i) {
          both.elements[i] = Arithmetic::either(both.type.element, both.elements[i], others[k]->elements[i]);
        }
        results[k] = share(std::move(both));
      }
    }
    return results;
  }

  const stablehlo::Module& module_;
  const stablehlo::Function& function_;
  Values values_;
};

}  // namespace steppe::reference
