#include "stablehlo/decomposition.h"

namespace steppe::stablehlo {

ValueId Decomposition::constant(const Literal& literal) {
  return checker_.insert({.name = "constant", .attributes = {{"value", literal}}}, literal.type);
}

ValueId Decomposition::iota(const TensorType& type, int64_t axis) {
  return checker_.insert({.name = "iota", .attributes = {{"iota_dimension", axis}}}, type);
}

ValueId Decomposition::convert(ValueId x, ElementType element) {
  if (type_of(x).element == element) return x;
  return checker_.insert({.name = "convert", .operands = {x}}, {element, type_of(x).shape});
}

ValueId Decomposition::broadcast(ValueId x, const Integers& shape, const Integers& axes) {
  return checker_.insert({.name = "broadcast_in_dim", .operands = {x}, .attributes = {{"broadcast_dimensions", axes}}},
                         {type_of(x).element, shape});
}

ValueId Decomposition::compare(std::string_view direction, ValueId x, ValueId y) {
  return checker_.insert(
      {.name = "compare", .operands = {x, y}, .attributes = {{"comparison_direction", std::string(direction)}}},
      {ElementType::kBool, type_of(x).shape});
}

ValueId Decomposition::sum(ValueId x, const Integers& axes) {
  const TensorType scalar = {type_of(x).element, {}};
  Region region = {.arguments = {checker_.add_value(scalar), checker_.add_value(scalar)},
                   .results = {checker_.add_value(scalar)}};
  region.ops.push_back(
      {.name = "add", .location = checker_.op().location, .operands = region.arguments, .results = region.results});
  const ValueId zero = constant(splat(scalar, 0));
  return checker_.insert(
      {.name = "reduce", .operands = {x, zero}, .regions = {region}, .attributes = {{"dimensions", axes}}},
      {scalar.element, without_axes(type_of(x).shape, axes)});
}

ValueId Decomposition::apply(std::string_view name, const std::vector<ValueId>& operands) {
  return checker_.insert({.name = std::string(name), .operands = operands}, type_of(operands.back()));
}

void Decomposition::finish(std::vector<ValueId> results) {
  checker_.op().operands = std::move(results);
  checker_.become_identity();
}

}  // namespace steppe::stablehlo
