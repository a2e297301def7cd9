#include "stablehlo/op_checker.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "stablehlo/module_limits.h"
#include "stablehlo/spelling.h"

namespace steppe::stablehlo {
namespace {

bool is_promotable(ElementType from, ElementType to) {
  return is_float(from) == is_float(to) && is_integer(from) == is_integer(to) && is_complex(from) == is_complex(to) &&
         bit_width(from) <= bit_width(to);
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
    case Elements::kNumber: require(element != ElementType::kBool, "integer, floating-point or complex"); break;
    case Elements::kOrdered: require(!is_complex(element), "boolean, integer or floating-point"); break;
    case Elements::kRealNumber: require(is_integer(element) || is_float(element), "integer or floating-point"); break;
    case Elements::kInexact: require(is_float(part_type(element)), "floating-point or complex"); break;
    case Elements::kFloat: require(is_float(element), "floating-point"); break;
    case Elements::kInteger: require(is_integer(element), "integer"); break;
    case Elements::kBits: require(!is_float(part_type(element)), "boolean or integer"); break;
    case Elements::kSignedNumber:
      require(is_signed_integer(element) || is_float(part_type(element)), "signed integer, floating-point or complex");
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

std::optional<std::vector<int64_t>> OpChecker::constant_operand(size_t index, size_t count) const {
  const TensorType& type = operand(index);
  if (!is_integer(type.element) || std::cmp_not_equal(type.element_count(), count)) {
    fail("operand {} has type {}, expected {}", index, spell(type), counted(count, "integer"));
  }
  const auto found = constants_.find(op_.operands[index]);
  if (found == constants_.end()) return std::nullopt;
  return integers_of(found->second);
}

void OpChecker::become_identity() {
  expect_types("result", op_.results, types_of(op_.operands));
  op_.name = "identity";
  op_.attributes.clear();
  op_.regions.clear();
}

void OpChecker::become_constant(uint64_t bits) {
  op_.name = "constant";
  op_.operands.clear();
  op_.attributes = {{"value", splat(result(), bits)}};
}

ValueId OpChecker::insert(Op op, TensorType result) {
  op.location = op_.location;
  op.results = {add_value(std::move(result))};
  return inserted_.emplace_back(std::move(op)).results[0];
}

ValueId OpChecker::add_value(TensorType type) {
  if (type.shape.size() > kMaxRank)
    fail("it needs a tensor of rank {}, expected at most {}", type.shape.size(), kMaxRank);
  std::vector<double> bytes(type.shape.begin(), type.shape.end());
  bytes.push_back(size_of(type.element));
  expect_addressable("an intermediate value", bytes);
  if (std::ssize(function_.value_types) >= kMaxInlinedSize) {
    fail("the function is too large, expected at most {} values", kMaxInlinedSize);
  }
  function_.value_types.push_back(std::move(type));
  return static_cast<ValueId>(function_.value_types.size() - 1);
}

void OpChecker::throw_error(std::string_view message) const {
  throw SourceError(op_.location, "{}: {}", qualified_name(op_.name), message);
}

Literal splat(TensorType type, uint64_t bits) {
  std::vector<std::byte> bytes(size_of(type.element));
  std::memcpy(bytes.data(), &bits, std::min(bytes.size(), sizeof bits));
  return {std::move(type), true, std::make_shared<const std::vector<std::byte>>(std::move(bytes))};
}

std::vector<int64_t> integers_of(const Literal& literal) {
  const ElementType element = literal.type.element;
  const size_t size = size_of(element);
  const int unused_bits = 64 - bit_width(element);
  std::vector<int64_t> values(literal.type.element_count());
  for (size_t i = 0; i < values.size(); ++i) {
    std::memcpy(&values[i], &(*literal.bytes)[literal.splat ? 0 : i * size], size);
    if (is_signed_integer(element)) values[i] = (values[i] << unused_bits) >> unused_bits;
  }
  return values;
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
