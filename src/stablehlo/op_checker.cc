#include "stablehlo/op_checker.h"

#include <algorithm>
#include <cmath>

#include "stablehlo/module_limits.h"
#include "stablehlo/spelling.h"

namespace steppe::stablehlo {
namespace {

bool is_promotable(ElementType from, ElementType to) {
  return is_float(from) == is_float(to) && is_integer(from) == is_integer(to) && size_of(from) <= size_of(to);
}

}  // namespace

std::vector<TensorType> OpChecker::types_of(std::span<const ValueId> values) const {
  std::vector<TensorType> types;
  types.reserve(values.size());
  for (const ValueId value : values) types.push_back(type_of(value));
  return types;
}

void OpChecker::expect_operand(size_t index, const TensorType& expected) const {
  if (operand(index) != expected) {
    fail("operand {} has type {}, expected {}", index, spell(operand(index)), spell(expected));
  }
}

void OpChecker::expect_result(const TensorType& expected) const {
  if (result() != expected) fail("the result has type {}, expected {}", spell(result()), spell(expected));
}

void OpChecker::expect_types(std::string_view noun, std::span<const ValueId> values,
                             std::span<const TensorType> expected) const {
  if (values.size() != expected.size()) fail("got {}, expected {}", counted(values.size(), noun), expected.size());
  for (size_t i = 0; i < values.size(); ++i) {
    const TensorType& actual = type_of(values[i]);
    if (actual != expected[i]) fail("{} {} has type {}, expected {}", noun, i, spell(actual), spell(expected[i]));
  }
}

void OpChecker::expect_elements(std::string_view what, const TensorType& type, Elements expected) const {
  const auto require = [&](bool holds, std::string_view description) {
    if (!holds) fail("{} has type {}, expected {} elements", what, spell(type), description);
  };
  const ElementType element = type.element;
  switch (expected) {
    case Elements::kAny: break;
    case Elements::kNumber: require(element != ElementType::kBool, "integer or floating-point"); break;
    case Elements::kFloat: require(is_float(element), "floating-point"); break;
    case Elements::kInteger: require(is_integer(element), "integer"); break;
    case Elements::kBits: require(!is_float(element), "boolean or integer"); break;
    case Elements::kSignedNumber:
      require(is_signed_integer(element) || is_float(element), "signed integer or floating-point");
      break;
  }
}

void OpChecker::expect_one_of(std::string_view what, std::string_view name,
                              std::initializer_list<std::string_view> expected) const {
  if (std::ranges::find(expected, name) != expected.end()) return;
  std::string choices;
  for (const std::string_view choice : expected) choices += fmt::format("{}{}", choices.empty() ? "" : " or ", choice);
  fail("{} is {}, expected {}", what, printable(name), choices);
}

void OpChecker::expect_region(std::string_view noun, const Region& region, const std::vector<TensorType>& arguments,
                              const std::vector<TensorType>& results) const {
  expect_types(fmt::format("{} argument", noun), region.arguments, arguments);
  expect_types(fmt::format("{} result", noun), region.results, results);
}

void OpChecker::expect_combined(const std::vector<int64_t>& shape, std::string_view noun, const Region& region) const {
  std::vector<TensorType> results;
  std::vector<TensorType> scalars;
  for (size_t i = 0; i < op_.results.size(); ++i) {
    const ElementType accumulator = result(i).element;
    if (!is_promotable(operand(i).element, accumulator)) {
      fail("result {} has element type {}, expected {} or a wider type of its kind", i, short_name(accumulator),
           short_name(operand(i).element));
    }
    results.push_back({accumulator, shape});
    scalars.push_back({accumulator, {}});
  }
  expect_types("result", op_.results, results);

  std::vector<TensorType> arguments = scalars;
  arguments.insert(arguments.end(), scalars.begin(), scalars.end());
  expect_region(noun, region, arguments, scalars);
}

void OpChecker::expect_axes(std::string_view what, std::span<const int64_t> axes, size_t rank) const {
  std::vector<bool> seen(rank);
  for (const int64_t axis : axes) {
    if (axis < 0 || std::cmp_greater_equal(axis, rank) || seen[axis]) {
      fail("got {} for {}, expected distinct axes of a tensor of rank {}", spell(axes), what, rank);
    }
    seen[axis] = true;
  }
}

void OpChecker::expect_addressable(std::string_view what, std::span<const double> extents) const {
  double elements = 1;
  for (const double extent : extents) elements *= std::max(extent, 1.0);
  if (elements > static_cast<double>(kMaxSize)) {
    fail("{} spans {:.3g} elements, expected at most {}", what, elements, kMaxSize);
  }
}

int64_t OpChecker::integer(std::string_view name, int64_t lowest, int64_t highest) const {
  const int64_t value = op_.integer(name);
  if (value < lowest || value > highest) fail("{} is {}, expected {} to {}", name, value, lowest, highest);
  return value;
}

size_t OpChecker::axis(std::string_view name, size_t rank) const {
  const int64_t value = op_.integer(name);
  if (value < 0 || std::cmp_greater_equal(value, rank)) {
    fail("{} is {}, expected an axis of a tensor of rank {}", name, value, rank);
  }
  return value;
}

const std::vector<int64_t>& OpChecker::integers(std::string_view name, size_t count) const {
  const std::vector<int64_t>& values = op_.integers(name);
  if (values.size() != count) fail("{} is {}, expected {}", name, spell(values), counted(count, "element"));
  return values;
}

const std::vector<int64_t>& OpChecker::integers(std::string_view name, size_t count, int64_t lowest,
                                                int64_t highest) const {
  const std::vector<int64_t>& values = integers(name, count);
  if (std::ranges::any_of(values, [&](int64_t value) { return value < lowest || value > highest; })) {
    fail("{} is {}, expected elements from {} to {}", name, spell(values), lowest, highest);
  }
  return values;
}

const std::vector<int64_t>& OpChecker::axes(std::string_view name, size_t rank) const {
  const std::vector<int64_t>& values = op_.integers(name);
  expect_axes(name, values, rank);
  return values;
}

bool OpChecker::has(std::string_view name) const { return op_.attributes.contains(name); }

void OpChecker::set(std::string_view name, Attribute value) {
  op_.attributes.insert_or_assign(std::string(name), std::move(value));
}

void OpChecker::set_default(std::string_view name, Attribute value) {
  if (!has(name)) set(name, std::move(value));
}

void OpChecker::default_flag(std::string_view name) {
  set_default(name, int64_t{0});
  integer(name, 0, 1);
}

void OpChecker::throw_error(std::string_view message) const {
  throw SourceError(op_.location, "{}: {}", qualified_name(op_.name), message);
}

std::vector<int64_t> without_axes(std::span<const int64_t> shape, std::span<const int64_t> axes) {
  std::vector<int64_t> extents;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (std::ranges::find(axes, axis) == axes.end()) extents.push_back(shape[axis]);
  }
  return extents;
}

double padded_span(int64_t extent, int64_t step, int64_t low, int64_t high) {
  return std::abs(static_cast<double>(low)) + dilated(extent, static_cast<double>(step)) +
         std::abs(static_cast<double>(high));
}

}  // namespace steppe::stablehlo
