#include "reference/interpreter.h"

#include "reference/complex_arithmetic.h"
#include "reference/evaluator.h"

namespace steppe::reference {
namespace {

// Every op rounds to its type, and a sum or product of many floats rounds once.
struct PlainArithmetic {
  using Element = Scalar;
  using Real = PlainArithmetic;
  static constexpr bool kHasChoices = false;

  static Scalar exactly(ElementType /*type*/, Scalar value) { return value; }
  static Scalar estimated(const Estimate& estimate) { return estimate.value; }
  static Interval bounds(ElementType type, Scalar value) { return Interval::point(type, value); }
  static Scalar either(ElementType /*type*/, Scalar first, Scalar /*second*/) { return first; }
  static Scalar anything(ElementType /*type*/) { STEPPE_BUG("a plain value is uncertain"); }

  static ScalarFunction function(const stablehlo::Op& op, Signature types) {
    ScalarFunction unrounded = unrounded_function(op, types);
    // Select only moves bits, and rounding would change those of a NaN.
    if (!is_float(types.result) || op.name == "select") return unrounded;
    return [=](std::span<const Scalar> x) { return Scalar::real(round_to(types.result, unrounded(x).as_real())); };
  }

  static Scalar sum(ElementType type, std::span<const Scalar> terms) {
    long double total = -0.0L;
    for (Scalar term : terms) total += term.as_real();
    return Scalar::real(round_to(type, total));
  }

  static Scalar product(ElementType type, std::span<const Scalar> factors) {
    long double total = 1;
    for (Scalar factor : factors) total *= factor.as_real();
    return Scalar::real(round_to(type, total));
  }

  static void contract(const stablehlo::Op& op, const Tensor<Scalar>& lhs, const Tensor<Scalar>& rhs,
                       Tensor<Scalar>& result) {
    const ElementType type = result.type.element;
    for_each_sum(op, lhs.type.shape, rhs.type.shape, result.type.shape, [&](const SumOfProducts& sum) {
      const auto left = [&](const Pair& term) { return lhs.elements[sum.base.first + term.first]; };
      const auto right = [&](const Pair& term) { return rhs.elements[sum.base.second + term.second]; };
      if (is_float(type)) {
        long double total = 0;
        for (const Pair& term : sum.terms) {
          total += static_cast<long double>(left(term).as_real()) * right(term).as_real();
        }
        result.elements[sum.position] = Scalar::real(round_to(type, total));
      } else {
        uint64_t total = 0;
        for (const Pair& term : sum.terms) total += left(term).as_unsigned() * right(term).as_unsigned();
        result.elements[sum.position] =
            type == ElementType::kBool ? Scalar::boolean(total != 0) : Scalar::integer(type, total);
      }
    });
  }
};

template <typename Arithmetic>
std::vector<Array> run(const stablehlo::Module& module, std::span<const ArrayView> arguments) {
  std::vector<Array> results;
  for (const auto& tensor : Evaluator<Arithmetic>::run_main(module, arguments)) {
    const ElementType type = tensor->type.element;
    Array& result = results.emplace_back(tensor->type);
    for (int64_t i = 0; i < std::ssize(tensor->elements) * part_count(type); ++i) {
      store(part_type(type), result.data(), i, part_at(*tensor, i));
    }
  }
  return results;
}

}  // namespace

std::vector<Array> interpret(const stablehlo::Module& module, std::span<const ArrayView> arguments) {
  return (has_complex_values(module) ? run<ComplexArithmetic<PlainArithmetic>> : run<PlainArithmetic>)(module,
                                                                                                       arguments);
}

}  // namespace steppe::reference
