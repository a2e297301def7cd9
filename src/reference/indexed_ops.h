// The ops that take indices as data. An element that an uncertain index may reach could be anything.
#pragma once

#include <algorithm>
#include <map>
#include <span>
#include <vector>

#include "reference/indexed_positions.h"
#include "reference/scalar_region.h"
#include "reference/tensor.h"

namespace steppe::reference {

template <typename Arithmetic>
class IndexedOps {
 public:
  using Element = Arithmetic::Element;
  using Operands = std::span<const SharedTensor<Element>>;

  static Tensor<Element> gather(const stablehlo::Op& op, Operands operands, const TensorType& type) {
    return pick(*operands[0], gathered(op, operands[0]->type.shape, bounds_of(*operands[1]), type.shape), type);
  }

  static Tensor<Element> dynamic_slice(Operands operands, const TensorType& type) {
    return pick(*operands[0], dynamically_sliced(operands[0]->type.shape, starts(operands.subspan(1)), type.shape),
                type);
  }

  static Tensor<Element> dynamic_update_slice(Operands operands) {
    Tensor<Element> result = *operands[0];
    const Tensor<Element>& update = *operands[1];
    const auto positions = dynamically_sliced(result.type.shape, starts(operands.subspan(2)), update.type.shape);
    if (has_unknown(positions)) return unknown_tensor<Arithmetic>(result.type);
    for (size_t i = 0; i < positions.size(); ++i) result.elements[positions[i]] = update.elements[i];
    return result;
  }

  // The inputs and updates have the results' element types.
  static std::vector<Tensor<Element>> scatter(const stablehlo::Op& op, Operands operands,
                                              const ScalarRegion<Arithmetic>& update) {
    const size_t count = op.results.size();
    const Operands updates = operands.last(count);
    const auto positions = scattered(op, operands[0]->type.shape, bounds_of(*operands[count]), updates[0]->type.shape);
    const bool unknown = has_unknown(positions);
    std::vector<Tensor<Element>> results;
    for (const auto& input : operands.first(count)) {
      results.push_back(unknown ? unknown_tensor<Arithmetic>(input->type) : *input);
    }
    if (unknown) return results;

    std::vector<Element> arguments(2 * count);
    for (size_t i = 0; i < positions.size(); ++i) {
      if (positions[i] == kOutside) continue;
      for (size_t k = 0; k < count; ++k) {
        arguments[k] = results[k].elements[positions[i]];
        arguments[count + k] = updates[k]->elements[i];
      }
      const std::vector<Element> updated = update(arguments);
      for (size_t k = 0; k < count; ++k) results[k].elements[positions[i]] = updated[k];
    }
    if (Arithmetic::kHasChoices && update.is_sum() && is_float(part_type(results[0].type.element)))
      allow_any_order(results[0], *operands[0], *updates[0], positions, update);
    return results;
  }

 private:
  static void allow_any_order(Tensor<Element>& result, const Tensor<Element>& input, const Tensor<Element>& updates,
                              const std::vector<int64_t>& positions, const ScalarRegion<Arithmetic>& sum) {
    std::map<int64_t, std::vector<Element>> received;
    for (size_t i = 0; i < positions.size(); ++i) {
      if (positions[i] != kOutside) received[positions[i]].push_back(updates.elements[i]);
    }
    for (auto& [position, terms] : received) {
      if (terms.size() == 1) continue;
      terms.push_back(input.elements[position]);
      result.elements[position] =
          Arithmetic::either(result.type.element, result.elements[position], sum.fold({terms})[0]);
    }
  }

  static bool has_unknown(const std::vector<int64_t>& positions) {
    return std::ranges::find(positions, kUnknown) != positions.end();
  }

  static Tensor<Interval> bounds_of(const Tensor<Element>& indices) {
    Tensor<Interval> bounds = {indices.type, {}};
    for (const Element& index : indices.elements) {
      bounds.elements.push_back(Arithmetic::bounds(indices.type.element, index));
    }
    return bounds;
  }

  static Tensor<Interval> starts(Operands scalars) {
    Tensor<Element> vector = {{.shape = {std::ssize(scalars)}}, {}};
    for (const auto& scalar : scalars) {
      vector.type.element = scalar->type.element;
      vector.elements.push_back(scalar->elements[0]);
    }
    return bounds_of(vector);
  }

  static Tensor<Element> pick(const Tensor<Element>& operand, const std::vector<int64_t>& positions,
                              const TensorType& type) {
    Tensor<Element> result = {type, {}};
    for (int64_t position : positions) {
      STEPPE_INVARIANT(position != kOutside);
      result.elements.push_back(position == kUnknown ? Arithmetic::anything(type.element) : operand.elements[position]);
    }
    return result;
  }
};

}  // namespace steppe::reference
