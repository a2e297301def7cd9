#pragma once

#include <array>
#include <functional>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "reference/interval.h"
#include "stablehlo/op_list.h"

namespace steppe::reference {

// Empty if rounding could change the answer.
inline std::optional<bool> truth_of(const Interval& flag) {
  return flag.is_point() ? std::optional(flag.low.as_unsigned() != 0) : std::nullopt;
}

// A region on tensors of rank 0, as a function of elements.
template <typename Arithmetic>
class ScalarRegion {
 public:
  using Element = Arithmetic::Element;
  using Elements = std::vector<Element>;
  using Function = std::function<Elements(const Elements&)>;

  // `combiner` is the region's single_combiner, and `type` the element type of its first argument.
  ScalarRegion(Function run, const stablehlo::Op* combiner, ElementType type)
      : run_(std::move(run)), combiner_(combiner), type_(type) {
    if (combiner != nullptr) combine_ = Arithmetic::function(*combiner, {type, type});
  }

  Elements operator()(const Elements& arguments) const {
    return combiner_ != nullptr ? Elements{combine_(arguments)} : run_(arguments);
  }

  // For a region that gives one bool.
  std::optional<bool> holds(const Elements& arguments) const {
    return truth_of(Arithmetic::bounds(ElementType::kBool, (*this)(arguments)[0]));
  }

  bool is_sum() const { return combiner_ != nullptr && combiner_->name == "add"; }
  bool is_sum_or_product() const { return is_sum() || (combiner_ != nullptr && combiner_->name == "multiply"); }

  // Gives an element for each input, from a slice of each that is not empty.
  Elements fold_in_order(const std::vector<Elements>& slices) const {
    if (combiner_ != nullptr) {
      Element total = slices[0][0];
      for (size_t i = 1; i < slices[0].size(); ++i) total = combine_(std::array{total, slices[0][i]});
      return {total};
    }
    Elements totals;
    for (size_t i = 0; i < slices[0].size(); ++i) {
      for (const Elements& slice : slices) totals.push_back(slice[i]);
      if (i > 0) totals = run_(totals);
    }
    return totals;
  }

  // The same, except that a sum or a product of floats has no particular order.
  Elements fold(const std::vector<Elements>& slices) const {
    if (!is_sum_or_product() || !is_float(part_type(type_))) return fold_in_order(slices);
    return {combiner_->name == "add" ? Arithmetic::sum(type_, slices[0]) : Arithmetic::product(type_, slices[0])};
  }

 private:
  Function run_;
  const stablehlo::Op* combiner_;
  ElementType type_;
  std::function<Element(std::span<const Element>)> combine_;
};

}  // namespace steppe::reference
