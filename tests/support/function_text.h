// Writes StableHLO in the generic form.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/element_type.h"

namespace steppe::test {

using Shape = std::vector<int64_t>;

struct Value {
  std::string name;
  TensorType type;

  ElementType element() const { return type.element; }
  const Shape& shape() const { return type.shape; }
  int64_t rank() const { return std::ssize(type.shape); }
};

using Values = std::vector<Value>;

using RegionWriter = std::function<Values(const Values& arguments)>;

std::vector<TensorType> types_of(const Values& values);

// Such as "tensor<2x3xf32>".
std::string type_text(const TensorType& type);
// Such as "name = array<i64: 1, 2>".
std::string array_attribute(std::string_view name, const std::vector<int64_t>& values);

// A function's body, or a region's. The names of its values start with `prefix`.
class FunctionText {
 public:
  explicit FunctionText(std::string prefix = "") : prefix_(std::move(prefix)) {}

  Value argument(const TensorType& type);

  // Names without a dialect are StableHLO's.
  Value op(std::string_view name, const Values& operands, const TensorType& type, std::string_view attributes = "");
  Values op_with_results(std::string_view name, const Values& operands, const std::vector<TensorType>& types,
                         std::string_view attributes = "", std::string_view region = "");
  // `literal` is what stands inside dense<>.
  Value constant(const TensorType& type, std::string_view literal);
  Value compare(std::string_view direction, const Value& lhs, const Value& rhs, bool total_order = false);

  // The text of a region that holds the ops that `write` adds, and returns what it gives.
  std::string region(const std::vector<TensorType>& arguments, const RegionWriter& write);

  const Values& arguments() const { return arguments_; }
  int op_count() const { return op_count_; }

  std::string as_function(std::string_view name, const Values& results) const;
  std::string as_region(const Values& results) const;

 private:
  std::string prefix_;
  Values arguments_;
  std::string body_;
  int op_count_ = 0;
};

}  // namespace steppe::test
