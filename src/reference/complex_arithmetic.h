// Adds complex numbers to an Arithmetic. Its elements are twice as large, so only modules that need it use it.
#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <string>
#include <vector>

#include "reference/complex_functions.h"
#include "reference/elementwise.h"
#include "reference/indexing.h"
#include "reference/parts.h"

namespace steppe::reference {

inline bool has_complex_values(const stablehlo::Module& module) {
  return std::ranges::any_of(module.functions, [](const stablehlo::Function& function) {
    return std::ranges::any_of(function.value_types, is_complex, &TensorType::element);
  });
}

// An element of any other type is the real part alone.
template <typename RealArithmetic>
class ComplexArithmetic {
 public:
  using Real = RealArithmetic;
  using Part = Real::Element;
  using Element = Complex<Part>;
  using Elements = std::span<const Element>;
  using Function = ComplexFunction<Part>;
  static constexpr bool kHasChoices = Real::kHasChoices;

  static Element exactly(ElementType type, Scalar value) { return {Real::exactly(part_type(type), value), zero()}; }
  static Interval bounds(ElementType type, const Element& element) { return Real::bounds(type, element.real); }
  static Element anything(ElementType type) {
    return {Real::anything(part_type(type)), Real::anything(part_type(type))};
  }

  static Element either(ElementType type, const Element& a, const Element& b) {
    return {Real::either(part_type(type), a.real, b.real), Real::either(part_type(type), a.imaginary, b.imaginary)};
  }

  static Function function(const stablehlo::Op& op, Signature types) {
    const ElementType part = part_type(types.operand);
    const std::string& name = op.name;
    if (name == "complex") return [](Elements x) { return Element{x[0].real, x[1].real}; };
    if (!is_complex(types.operand) || (name == "convert" && !is_complex(types.result))) {
      return [real = Real::function(op, {part, part_type(types.result)})](Elements x) {
        return Element{on_part(real, x, 0), zero()};
      };
    }
    if (name == "add" || name == "subtract" || name == "negate" || name == "convert") {
      return [real = Real::function(op, {part, part_type(types.result)})](Elements x) {
        return Element{on_part(real, x, 0), on_part(real, x, 1)};
      };
    }
    if (name == "real") return [](Elements x) { return Element{x[0].real, zero()}; };
    if (name == "imag") return [](Elements x) { return Element{x[0].imaginary, zero()}; };
    if (name == "chlo.conj") return [](Elements x) { return Element{x[0].real, negated(x[0].imaginary)}; };
    if (name == "multiply" || name == "chlo.square")
      return [part](Elements x) { return multiplied(part, x.front(), x.back()); };
    if (name == "select") return select(part);
    if (name == "compare") return compare(op.text("comparison_direction"), part);
    if (name == "maximum" || name == "minimum") return extreme(name == "maximum" ? "GT" : "LT", part);
    if (name == "clamp") {
      return [larger = extreme("GT", part), smaller = extreme("LT", part)](Elements x) {
        return smaller(std::array{larger(std::array{x[1], x[0]}), x[2]});
      };
    }
    if constexpr (kHasChoices) {
      return complex_bounds(op, part);
    } else {
      return complex_function(op, part);
    }
  }

  static Element sum(ElementType type, Elements terms) {
    Element total = {zero(), zero()};
    for (int k = 0; k < part_count(type); ++k) part_of(total, k) = Real::sum(part_type(type), parts(terms, k));
    return total;
  }

  static Element product(ElementType type, Elements factors) {
    if (!is_complex(type)) return {Real::product(type, parts(factors, 0)), zero()};
    Element total = factors[0];
    for (const Element& factor : factors.subspan(1)) total = multiplied(part_type(type), total, factor);
    return total;
  }

  static void contract(const stablehlo::Op& op, const Tensor<Element>& lhs, const Tensor<Element>& rhs,
                       Tensor<Element>& result) {
    if (!is_complex(result.type.element)) {
      Tensor<Part> real = {result.type, parts(result.elements, 0)};
      Real::contract(op, {lhs.type, parts(lhs.elements, 0)}, {rhs.type, parts(rhs.elements, 0)}, real);
      for (size_t i = 0; i < real.elements.size(); ++i) result.elements[i] = {real.elements[i], zero()};
      return;
    }
    const ElementType part = part_type(result.type.element);
    const bool finite_weights = std::ranges::all_of(rhs.elements, [&](const Element& weight) {
      return Real::bounds(part, weight.real).is_finite() && Real::bounds(part, weight.imaginary).is_finite();
    });
    for_each_sum(op, lhs.type.shape, rhs.type.shape, result.type.shape, [&](const SumOfProducts& sum) {
      Terms terms = {{zero()}, {zero()}};
      for (const Pair& term : sum.terms) {
        add_product(terms, lhs.elements[sum.base.first + term.first], rhs.elements[sum.base.second + term.second]);
      }
      const bool is_open = kHasChoices && sum.skips_inserted_zeros && !finite_weights;
      result.elements[sum.position] = is_open ? anything(part) : total_of(part, terms);
    });
  }

 private:
  using Terms = Complex<std::vector<Part>>;
  static constexpr ElementType kDouble = ElementType::kFloat64;

  static Part zero() { return Real::exactly(kDouble, Scalar()); }

  static std::vector<Part> parts(Elements elements, int index) {
    std::vector<Part> found;
    found.reserve(elements.size());
    for (const Element& element : elements) found.push_back(part_of(element, index));
    return found;
  }

  template <typename RealFunction>
  static Part on_part(const RealFunction& real, Elements x, int index) {
    std::array<Part, 3> operands;
    for (size_t i = 0; i < x.size(); ++i) operands.at(i) = part_of(x[i], index);
    return real(std::span(operands).first(x.size()));
  }

  static Part negated(const Part& x) {
    static const auto kNegate = Real::function({.name = "negate"}, {kDouble, kDouble});
    return kNegate(std::array{x});
  }

  static void add_product(Terms& terms, const Element& x, const Element& y) {
    static const auto kMultiply = Real::function({.name = "multiply"}, {kDouble, kDouble});
    terms.real.push_back(kMultiply(std::array{x.real, y.real}));
    terms.real.push_back(negated(kMultiply(std::array{x.imaginary, y.imaginary})));
    terms.imaginary.push_back(kMultiply(std::array{x.real, y.imaginary}));
    terms.imaginary.push_back(kMultiply(std::array{x.imaginary, y.real}));
  }

  static Element total_of(ElementType part, const Terms& terms) {
    return {Real::sum(part, terms.real), Real::sum(part, terms.imaginary)};
  }

  static Element multiplied(ElementType part, const Element& x, const Element& y) {
    Terms terms;
    add_product(terms, x, y);
    return total_of(part, terms);
  }

  static Function select(ElementType part) {
    return [real = Real::function({.name = "select"}, {part, part})](Elements x) {
      return Element{on_part(real, x, 0), real(std::array{x[0].real, x[1].imaginary, x[2].imaginary})};
    };
  }

  // The real parts decide, unless they are equal.
  static Function compare(const std::string& direction, ElementType part) {
    const auto of_parts = [&](const std::string& name) {
      return Real::function(
          {.name = "compare", .attributes = {{"comparison_direction", name}, {"compare_type", "FLOAT"}}},
          {part, ElementType::kBool});
    };
    return [equal = of_parts("EQ"), test = of_parts(direction),
            choose = Real::function({.name = "select"}, {ElementType::kBool, ElementType::kBool})](Elements x) {
      return Element{choose(std::array{on_part(equal, x, 0), on_part(test, x, 1), on_part(test, x, 0)}), zero()};
    };
  }

  static Function extreme(const std::string& direction, ElementType part) {
    return [wins = compare(direction, part), choose = select(part)](Elements x) {
      return choose(std::array{wins(x), x[0], x[1]});
    };
  }
};

}  // namespace steppe::reference
