// Appends ops to a function. Nothing is verified.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "stablehlo/op_list.h"

namespace steppe::legalize {

using stablehlo::Op;
using Attributes = decltype(Op::attributes);
using Integers = std::vector<int64_t>;

class Builder;

struct Value {
  Builder* builder = nullptr;
  stablehlo::ValueId id = 0;

  // Copies, because adding an op moves the types.
  TensorType type() const;
  Integers shape() const { return type().shape; }
  ElementType element() const;
};

using Values = std::vector<Value>;
using Types = std::vector<TensorType>;

class Builder {
 public:
  explicit Builder(stablehlo::Function& function) : function_(function) {}

  const TensorType& type_of(Value value) const { return function_.value_types[value.id]; }

  // Where the ops that follow come from.
  const Location& location() const { return location_; }
  void set_location(Location location) { location_ = std::move(location); }

  Values add(std::string name, const Types& results, const Values& operands, Attributes attributes,
             std::vector<stablehlo::Region> regions);
  Value add(std::string name, const TensorType& result, const Values& operands, Attributes attributes = {});

  // Holds the ops that `body` adds. It takes the region's arguments and gives its results.
  stablehlo::Region region(const Types& arguments, const std::function<Values(const Values&)>& body);

  Value constant(const stablehlo::Literal& literal);
  // These have rank 0.
  Value constant_bits(ElementType type, uint64_t bits);
  Value number(ElementType type, double value);

  Value iota(const TensorType& type, int64_t dimension);

 private:
  Values new_values(const Types& types);

  stablehlo::Function& function_;
  std::vector<Op> ops_;  // of the innermost open region
  Location location_;
};

Types types_of(const Values& values);

Value reshape(Value x, const Integers& shape);
// Needs `x` to have this shape, or rank 0.
Value spread(Value x, const Integers& shape);
// The first elements along each axis.
Value crop(Value x, const Integers& shape);
// Each element's position in row-major order.
Value positions(Builder& builder, const TensorType& type);

// Between values of one shape and one value with a further axis, by default the last. Both fuse with their neighbours.
Value stack(const Values& layers, int64_t axis);
Value stack(const Values& layers);
Values unstack(Value x);

}  // namespace steppe::legalize
