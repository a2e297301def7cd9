#include "reference/compare.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "reference/complex_arithmetic.h"
#include "reference/elementwise_bounds.h"
#include "reference/evaluator.h"
#include "reference/interpreter.h"
#include "reference/sum_bounds.h"

namespace steppe::reference {
namespace {

struct IntervalArithmetic {
  using Element = Interval;
  using Real = IntervalArithmetic;
  static constexpr bool kHasChoices = true;

  static Interval exactly(ElementType type, Scalar value) { return Interval::point(type, value); }
  static Interval estimated(const Estimate& estimate) { return estimate.bounds; }
  static Interval bounds(ElementType /*type*/, const Interval& element) { return element; }
  static Interval either(ElementType type, const Interval& a, const Interval& b) { return hull(type, a, b); }
  static Interval anything(ElementType type) { return Interval::anything(type); }
  static IntervalFunction function(const stablehlo::Op& op, Signature types) { return interval_function(op, types); }
  static Interval sum(ElementType type, std::span<const Interval> terms) { return bound_sum(type, terms); }
  static Interval product(ElementType type, std::span<const Interval> factors) { return bound_product(type, factors); }
  static void contract(const stablehlo::Op& op, const Tensor<Interval>& lhs, const Tensor<Interval>& rhs,
                       Tensor<Interval>& result) {
    bound_contraction(op, lhs, rhs, result);
  }
};

void check_types(const stablehlo::Function& function, std::span<const Array> results) {
  const std::vector<stablehlo::ValueId>& returned = function.body.results;
  if (results.size() != returned.size()) {
    throw InputError(fmt::format("got {} results, expected {}", results.size(), returned.size()));
  }
  for (size_t i = 0; i < results.size(); ++i) {
    const TensorType& expected = function.value_types[returned[i]];
    if (results[i].type() != expected) {
      throw InputError(
          fmt::format("result {}: got {}, expected {}", i, to_string(results[i].type()), to_string(expected)));
    }
  }
}

// The median size of the finite floats that are not zero.
double typical_size(const Array& array) {
  const ElementType type = part_type(array.type().element);
  const int64_t count = is_float(type) ? array.type().element_count() * part_count(array.type().element) : 0;
  std::vector<double> sizes;
  for (int64_t i = 0; i < count; ++i) {
    const double size = std::fabs(load(type, array.data(), i).as_real());
    if (size > 0 && size < kInfinity) sizes.push_back(size);
  }
  if (sizes.empty()) return 0;
  const auto middle = sizes.begin() + (std::ssize(sizes) / 2);
  std::ranges::nth_element(sizes, middle);
  return *middle;
}

// Whether the interval is so wide that some other element's value could pass for this one.
bool is_uncertain(ElementType type, const Interval& allowed, Scalar wanted, double typical) {
  constexpr double kWidestShare = 0.25;
  if (allowed.is_point() || allowed.is_nan()) return false;
  if (!is_float(type) || !allowed.is_finite()) return true;
  // Results that are all zero have no size of their own.
  const double size = typical == 0 ? 1 : std::max(typical, std::fabs(wanted.as_real()));
  return allowed.width() > kWidestShare * size;
}

double distance(ElementType type, Scalar a, Scalar b) {
  const long double x = numeric_value(type, a);
  const long double y = numeric_value(type, b);
  if (std::isnan(x) || std::isnan(y)) return std::isnan(x) == std::isnan(y) ? 0 : kInfinity;
  return x == y ? 0 : static_cast<double>(std::fabs(x - y));
}

std::vector<int64_t> index_of(int64_t position, const Shape& shape) {
  std::vector<int64_t> index(shape.size());
  for (size_t d = shape.size(); d-- > 0; position /= shape[d]) index[d] = position % shape[d];
  return index;
}

std::string describe(const ResultComparison& result, const TensorType& type) {
  std::string text = to_string(type) + ": ";
  const bool has_parts = is_complex(type.element) && !result.index.empty();
  const std::string_view part = !has_parts ? "" : result.index.back() == 0 ? ", real part" : ", imaginary part";
  text += result.passed() ? (2 * result.uncertain > result.elements ? "inconclusive" : "agrees")
                          : fmt::format("{} of {} elements are wrong", result.wrong, result.elements);
  if (result.error > 0 || !result.passed()) {
    text += fmt::format("; worst at [{}]{}: got {}, wanted {} (error {:.3g}, tolerance {:.3g})",
                        fmt::join(std::span(result.index).first(result.index.size() - (has_parts ? 1 : 0)), ", "), part,
                        result.got, result.wanted, result.error, result.tolerance);
  }
  if (result.uncertain > 0) {
    text +=
        fmt::format("; {} of {} elements are too sensitive to rounding to judge", result.uncertain, result.elements);
  }
  return text;
}

template <typename Element>
ResultComparison compare(const Array& result, const Array& expected, const Tensor<Element>& bounds) {
  const ElementType type = part_type(result.type().element);
  const TensorType stored = storage_type(result.type());
  const double typical = typical_size(expected);
  ResultComparison comparison = {.elements = stored.element_count()};
  // A wrong element outranks any other, then the share of its tolerance that an element uses.
  std::pair<bool, double> worst = {false, -1};
  for (int64_t i = 0; i < comparison.elements; ++i) {
    const Scalar got = load(type, result.data(), i);
    const Scalar wanted = load(type, expected.data(), i);
    const Interval allowed = rounded(type, part_at(bounds, i));
    STEPPE_INVARIANT(allowed.contains(type, wanted));
    const bool bad_bool = type == ElementType::kBool && static_cast<const uint8_t*>(result.data())[i] > 1;
    const bool wrong = bad_bool || !allowed.contains(type, got);
    const bool uncertain = is_uncertain(type, allowed, wanted, typical);
    comparison.wrong += wrong ? 1 : 0;
    comparison.uncertain += uncertain && !wrong ? 1 : 0;

    const double error = distance(type, got, wanted);
    const double tolerance = distance(type, wanted, precedes(type, got, wanted) ? allowed.low : allowed.high);
    const double share = std::isinf(error) ? error : error / tolerance;
    const std::pair<bool, double> rank = {wrong, error == 0 || (uncertain && !wrong) ? 0 : share};
    if (rank <= worst) continue;
    worst = rank;
    comparison.index = index_of(i, stored.shape);
    comparison.got = bad_bool ? "a byte other than 0 or 1" : to_text(type, got);
    comparison.wanted = to_text(type, wanted);
    comparison.error = error;
    comparison.tolerance = tolerance;
  }
  comparison.description = describe(comparison, result.type());
  return comparison;
}

template <typename Arithmetic>
Comparison compare_all(const stablehlo::Module& module, std::span<const ArrayView> arguments,
                       std::span<const Array> results) {
  const std::vector<Array> expected = interpret(module, arguments);
  const auto bounds = Evaluator<Arithmetic>::run_main(module, arguments);
  Comparison comparison;
  for (size_t i = 0; i < results.size(); ++i)
    comparison.results.push_back(compare(results[i], expected[i], *bounds[i]));
  return comparison;
}

}  // namespace

bool Comparison::passed() const { return std::ranges::all_of(results, &ResultComparison::passed); }

std::string Comparison::description() const {
  std::string text;
  for (size_t i = 0; i < results.size(); ++i) text += fmt::format("result {}, {}\n", i, results[i].description);
  return text;
}

Comparison check_results(const stablehlo::Module& module, std::span<const ArrayView> arguments,
                         std::span<const Array> results) {
  check_types(module.main(), results);
  if (has_complex_values(module)) return compare_all<ComplexArithmetic<IntervalArithmetic>>(module, arguments, results);
  return compare_all<IntervalArithmetic>(module, arguments, results);
}

}  // namespace steppe::reference
