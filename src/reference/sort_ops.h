// Sort and top_k. If rounding could change a comparison, any element of that slice could be at any of its places.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "reference/indexing.h"
#include "reference/scalar_region.h"
#include "reference/tensor.h"

namespace steppe::reference {

// Whether the element at the first place goes before that at the second. Empty if that is unknown.
using GoesBefore = std::function<std::optional<bool>(int64_t, int64_t)>;

// The places from 0 to `count` in their stable order, or nothing if a comparison was unknown. It gives a permutation
// even if `goes_before` is no order, which the standard library does not promise.
std::optional<std::vector<int64_t>> stable_order(int64_t count, const GoesBefore& goes_before);

template <typename Arithmetic>
class SortOps {
 public:
  using Element = Arithmetic::Element;
  using Operands = std::span<const SharedTensor<Element>>;
  using Results = std::vector<Tensor<Element>>;

  static Results sort(const stablehlo::Op& op, Operands inputs, const ScalarRegion<Arithmetic>& comparator) {
    std::vector<Element> pairs(2 * inputs.size());
    return sort_along(op.integer("dimension"), inputs, [&](int64_t a, int64_t b) {
      for (size_t k = 0; k < inputs.size(); ++k) {
        pairs[2 * k] = inputs[k]->elements[a];
        pairs[(2 * k) + 1] = inputs[k]->elements[b];
      }
      return comparator.holds(pairs);
    });
  }

  // The operand and its indices along the last dimension, sorted from the largest down in the total order.
  static Results top_k(const stablehlo::Op& op, Operands operand_and_indices) {
    const Tensor<Element>& operand = *operand_and_indices[0];
    const stablehlo::Op compare = {.name = "compare",
                                   .attributes = {{"comparison_direction", "GT"}, {"compare_type", "TOTALORDER"}}};
    const auto greater = Arithmetic::function(compare, {operand.type.element, ElementType::kBool});
    const Shape& shape = operand.type.shape;
    Results results = sort_along(std::ssize(shape) - 1, operand_and_indices, [&](int64_t a, int64_t b) {
      const Element flag = greater(std::array{operand.elements[a], operand.elements[b]});
      return truth_of(Arithmetic::bounds(ElementType::kBool, flag));
    });
    return first_along(std::ssize(shape) - 1, op.integer("k"), std::move(results));
  }

  // ApproxTopK, without approximating.
  static Results exact_top_k(const stablehlo::Op& op, Operands inputs, const ScalarRegion<Arithmetic>& comparator,
                             const Shape& result) {
    const int64_t dimension = op.integer("reduction_dim");
    const stablehlo::Op along = {.attributes = {{"dimension", dimension}}};
    return first_along(dimension, result[dimension], sort(along, inputs, comparator));
  }

 private:
  static Results first_along(int64_t dimension, int64_t count, Results results) {
    for (Tensor<Element>& result : results) {
      Shape& shape = result.type.shape;
      const int64_t inner = TensorType{.shape = {shape.begin() + dimension + 1, shape.end()}}.element_count();
      std::vector<Element> kept;
      for (int64_t i = 0; i < std::ssize(result.elements); ++i) {
        if (i / inner % shape[dimension] < count) kept.push_back(result.elements[i]);
      }
      shape[dimension] = count;
      result.elements = std::move(kept);
    }
    return results;
  }

  // Here `goes_before` takes positions in the inputs.
  static Results sort_along(int64_t dimension, Operands inputs, const GoesBefore& goes_before) {
    Results results;
    for (const auto& input : inputs) results.push_back(*input);
    if (results[0].elements.empty()) return results;
    const Shape& shape = inputs[0]->type.shape;
    const std::vector<int64_t> steps = positions_along(shape, {dimension});
    for (int64_t start : positions_along(shape, other_dimensions(shape, {dimension}))) {
      const auto order = stable_order(
          shape[dimension], [&](int64_t a, int64_t b) { return goes_before(start + steps[a], start + steps[b]); });
      for (size_t k = 0; k < inputs.size(); ++k) {
        const std::vector<Element>& from = inputs[k]->elements;
        Element any = from[start];
        if (!order) {
          for (int64_t step : steps) any = Arithmetic::either(inputs[k]->type.element, any, from[start + step]);
        }
        for (size_t i = 0; i < steps.size(); ++i) {
          results[k].elements[start + steps[i]] = order ? from[start + steps[(*order)[i]]] : any;
        }
      }
    }
    return results;
  }
};

}  // namespace steppe::reference
