#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/element_type.h"
#include "stablehlo/bytecode/container.h"

namespace steppe::stablehlo::bytecode {

// Indexes the file's types. A writer stores each type once, so equal types have equal numbers.
using TypeId = size_t;

// A tensor with a static shape within the module limits, or a tuple. A token is a tensor of no booleans.
struct ValueType {
  bool is_tuple = false;
  TensorType tensor;
  std::vector<TypeId> members;
  size_t tensors = 1;          // once tuples are flattened
  std::vector<size_t> starts;  // of each member among those
  size_t nodes = 1;
  int height = 0;
};

struct FunctionType {
  std::vector<TypeId> inputs;
  std::vector<TypeId> outputs;
};

// Decodes each type once.
class TypeReader {
 public:
  explicit TypeReader(Container& container) : container_(container), value_types_(container.type_count()) {}

  const ValueType& value_type(TypeId id) { return value_type(id, 0); }
  void append_tensors(TypeId id, std::vector<TensorType>& tensors);
  ElementType element_type(TypeId id);
  FunctionType function_type(TypeId id);

  // Such as "f32" or "tf32". Empty for the type that marks an attribute as unset.
  std::string scalar_name(TypeId id);

 private:
  const ValueType& value_type(TypeId id, int depth);
  ValueType decode_tuple(Cursor fields, int depth);
  TensorType decode_tensor(Cursor fields);
  std::vector<TypeId> read_list(Cursor& fields);

  Container& container_;
  std::vector<std::optional<ValueType>> value_types_;
};

}  // namespace steppe::stablehlo::bytecode
