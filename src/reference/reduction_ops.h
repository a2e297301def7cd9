// The ops that fold slices or windows. What they fold already has the results' element types.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "reference/indexed_positions.h"
#include "reference/scalar_region.h"
#include "reference/tensor.h"

namespace steppe::reference {

template <typename Arithmetic>
class ReductionOps {
 public:
  using Element = Arithmetic::Element;
  using Operands = std::span<const SharedTensor<Element>>;
  using Region = ScalarRegion<Arithmetic>;
  using Results = std::vector<Tensor<Element>>;

  static Results reduce(const stablehlo::Op& op, Operands operands, const Region& region, const Shape& result) {
    Results results = unfilled(operands, result);
    if (results[0].type.element_count() == 0) return results;
    const Shape& shape = operands[0]->type.shape;
    const std::vector<int64_t>& dimensions = op.integers("dimensions");
    const std::vector<int64_t> steps = positions_along(shape, dimensions);
    for (int64_t start : positions_along(shape, other_dimensions(shape, dimensions))) {
      append(results, region.fold(slices_at(operands, start, steps)));
    }
    return results;
  }

  static Results reduce_window(const stablehlo::Op& op, Operands operands, const Region& region, const Shape& result) {
    Results results = unfilled(operands, result);
    for_each_window(op, operands[0]->type.shape, result, [&](std::span<const int64_t> window) {
      Elements folded = region.fold(slices_at(operands, 0, window));
      // A sum or a product may take the init value once, in place of once more for each padded element.
      if (Arithmetic::kHasChoices && region.is_sum_or_product()) {
        std::vector<int64_t> inside(window.begin(), window.end());
        if (std::erase(inside, kOutside) != 0) {
          folded[0] =
              Arithmetic::either(results[0].type.element, folded[0], region.fold(slices_at(operands, 0, inside))[0]);
        }
      }
      append(results, folded);
    });
    return results;
  }

  static Tensor<Element> select_and_scatter(const stablehlo::Op& op, Operands operands, const Region& select,
                                            const Region& scatter) {
    const Tensor<Element>& operand = *operands[0];
    const Tensor<Element>& source = *operands[1];
    const ElementType type = source.type.element;
    // For each element of the result, the init value and then what the windows send it.
    std::vector<Elements> received(operand.elements.size(), operands[2]->elements);
    std::vector<bool> unknown(operand.elements.size());
    size_t next = 0;
    for_each_window(op, operand.type.shape, source.type.shape, [&](std::span<const int64_t> window) {
      const Element& sent = source.elements[next++];
      const int64_t chosen = selected(operand, window, select);
      if (chosen == kUnknown) {
        for (int64_t position : window) {
          if (position != kOutside) unknown[position] = true;
        }
      } else if (chosen != kOutside) {
        received[chosen].push_back(sent);
      }
    });

    Tensor<Element> result = {{type, operand.type.shape}, {}};
    for (size_t i = 0; i < received.size(); ++i) {
      Element total = scatter.fold_in_order({received[i]})[0];
      if (Arithmetic::kHasChoices && scatter.is_sum_or_product()) {
        total = Arithmetic::either(type, total, scatter.fold({received[i]})[0]);
      }
      result.elements.push_back(unknown[i] ? Arithmetic::anything(type) : total);
    }
    return result;
  }

 private:
  using Elements = std::vector<Element>;

  static Results unfilled(Operands operands, const Shape& shape) {
    Results results;
    for (const auto& input : operands.first(operands.size() / 2)) results.push_back({{input->type.element, shape}, {}});
    return results;
  }

  static void append(Results& results, const Elements& folded) {
    for (size_t k = 0; k < results.size(); ++k) results[k].elements.push_back(folded[k]);
  }

  // For each input, its init value and then one slice of it.
  static std::vector<Elements> slices_at(Operands operands, int64_t start, std::span<const int64_t> steps) {
    const size_t count = operands.size() / 2;
    std::vector<Elements> slices(count);
    for (size_t k = 0; k < count; ++k) {
      slices[k].assign(steps.size() + 1, operands[count + k]->elements[0]);
      for (size_t i = 0; i < steps.size(); ++i) {
        if (steps[i] != kOutside) slices[k][i + 1] = operands[k]->elements[start + steps[i]];
      }
    }
    return slices;
  }

  // Gives kOutside for a window that is all padding.
  static int64_t selected(const Tensor<Element>& operand, std::span<const int64_t> window, const Region& select) {
    int64_t chosen = kOutside;
    for (int64_t position : window) {
      if (position == kOutside) continue;
      const std::optional<bool> keep =
          chosen == kOutside ? false : select.holds({operand.elements[chosen], operand.elements[position]});
      if (!keep) return kUnknown;
      if (!*keep) chosen = position;
    }
    return chosen;
  }
};

}  // namespace steppe::reference
