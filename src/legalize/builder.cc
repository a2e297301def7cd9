#include "legalize/builder.h"

#include <cstring>
#include <utility>

#include "base/scalar_op.h"
#include "legalize/elementwise.h"

namespace steppe::legalize {
namespace {

// One op can become hundreds, so the reader's limit on inlined ops does not bound the memory.
constexpr size_t kMaxValues = size_t{1} << 21U;

std::vector<stablehlo::ValueId> ids_of(const Values& values) {
  std::vector<stablehlo::ValueId> ids;
  ids.reserve(values.size());
  for (const Value value : values) ids.push_back(value.id);
  return ids;
}

Value broadcast(Value x, const Integers& shape, const Integers& dimensions) {
  return x.builder->add("broadcast_in_dim", {x.element(), shape}, {x}, {{"broadcast_dimensions", dimensions}});
}

Value slice(Value x, const Integers& starts, const Integers& shape) {
  Integers limits = starts;
  for (size_t i = 0; i < limits.size(); ++i) limits[i] += shape[i];
  return x.builder->add("slice", {x.element(), shape}, {x},
                        {{"start_indices", starts}, {"limit_indices", limits}, {"strides", Integers(shape.size(), 1)}});
}

}  // namespace

TensorType Value::type() const { return builder->type_of(*this); }
ElementType Value::element() const { return builder->type_of(*this).element; }

Types types_of(const Values& values) {
  Types types;
  types.reserve(values.size());
  for (const Value value : values) types.push_back(value.type());
  return types;
}

Values Builder::new_values(const Types& types) {
  if (function_.value_types.size() > kMaxValues) {
    throw SourceError(location_, "the program is too large with its ops expanded, expected at most {} values",
                      kMaxValues);
  }
  Values values;
  for (const TensorType& type : types) {
    values.push_back({this, static_cast<stablehlo::ValueId>(function_.value_types.size())});
    function_.value_types.push_back(type);
  }
  return values;
}

Values Builder::add(std::string name, const Types& results, const Values& operands, Attributes attributes,
                    std::vector<stablehlo::Region> regions) {
  Values values = new_values(results);
  ops_.push_back({.name = std::move(name),
                  .location = location_,
                  .operands = ids_of(operands),
                  .results = ids_of(values),
                  .regions = std::move(regions),
                  .attributes = std::move(attributes)});
  return values;
}

Value Builder::add(std::string name, const TensorType& result, const Values& operands, Attributes attributes) {
  return add(std::move(name), Types{result}, operands, std::move(attributes), {})[0];
}

stablehlo::Region Builder::region(const Types& arguments, const std::function<Values(const Values&)>& body) {
  std::vector<Op> outer_ops = std::exchange(ops_, {});
  const Location outer_location = location_;
  const Values values = new_values(arguments);
  const Values results = body(values);
  location_ = outer_location;
  return {ids_of(values), std::exchange(ops_, std::move(outer_ops)), ids_of(results)};
}

Value Builder::constant(const stablehlo::Literal& literal) {
  return add("constant", literal.type, {}, {{"value", literal}});
}

Value Builder::constant_bits(ElementType type, uint64_t bits) {
  auto bytes = std::make_shared<std::vector<std::byte>>(size_of(type));
  std::memcpy(bytes->data(), &bits, bytes->size());
  return constant({.type = {type, {}}, .splat = true, .bytes = std::move(bytes)});
}

Value Builder::number(ElementType type, double value) {
  if (is_native(type) && !is_narrow_float(type)) return constant_bits(type, bits_of(type, value));
  return convert(number(ElementType::kFloat64, value), type);
}

Value Builder::iota(const TensorType& type, int64_t dimension) {
  return add("iota", type, {}, {{"iota_dimension", dimension}});
}

Value reshape(Value x, const Integers& shape) {
  return x.shape() == shape ? x : x.builder->add("reshape", {x.element(), shape}, {x});
}

Value spread(Value x, const Integers& shape) { return x.shape() == shape ? x : broadcast(x, shape, {}); }

Value crop(Value x, const Integers& shape) { return x.shape() == shape ? x : slice(x, Integers(shape.size()), shape); }

Value positions(Builder& builder, const TensorType& type) {
  return reshape(builder.iota({type.element, {type.element_count()}}, 0), type.shape);
}

Value stack(const Values& layers, int64_t axis) {
  Integers shape = layers[0].shape();
  Integers dimensions;
  for (int64_t i = 0; i < std::ssize(shape); ++i) dimensions.push_back(i < axis ? i : i + 1);
  shape.insert(shape.begin() + axis, std::ssize(layers));
  const Value layer = layers[0].builder->iota({ElementType::kInt32, shape}, axis);
  Value result = broadcast(layers.back(), shape, dimensions);
  for (size_t i = layers.size() - 1; i-- > 0;) {
    result = select(equal(layer, i), broadcast(layers[i], shape, dimensions), result);
  }
  return result;
}

Value stack(const Values& layers) { return stack(layers, std::ssize(layers[0].shape())); }

Values unstack(Value x) {
  Integers thin = x.shape();
  const int64_t count = std::exchange(thin.back(), 1);
  Integers starts(thin.size());
  Values layers;
  for (; starts.back() < count; ++starts.back()) {
    layers.push_back(reshape(slice(x, starts, thin), {thin.begin(), thin.end() - 1}));
  }
  return layers;
}

}  // namespace steppe::legalize
