#pragma once

#include <string>
#include <vector>

#include "base/element_type.h"
#include "stablehlo/scanner.h"

namespace steppe::stablehlo {

// A type as the text has it. The op list knows only the tensors in it.
struct Type {
  TensorType tensor;
  bool is_tuple = false;
  std::vector<Type> elements;

  std::vector<TensorType> flattened() const;
  bool operator==(const Type&) const = default;
};

std::string spell(const Type& type);

struct Signature {
  std::vector<Type> inputs;
  std::vector<Type> outputs;
};

ElementType parse_element_type(Scanner& scanner);

// Gives a static shape within the module limits, and a supported element type.
TensorType parse_tensor_type(Scanner& scanner);

// A tensor, a tuple, or a token, which gives bool[0].
Type parse_type(Scanner& scanner);

// One or more, between commas.
std::vector<Type> parse_types(Scanner& scanner);

// (A, B) -> C, or (A, B) -> (C, D).
Signature parse_function_type(Scanner& scanner);

}  // namespace steppe::stablehlo
