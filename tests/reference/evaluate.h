#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "reference/interpreter.h"
#include "reference/scalar.h"
#include "stablehlo/read.h"
#include "support/function_text.h"

namespace steppe::test {

// The results of a program without arguments, as text: "1 2; true".
inline std::string evaluate(std::string_view source) {
  std::string text;
  std::string_view separator;
  for (const Array& result : reference::interpret(stablehlo::read_module(source), {})) {
    const ElementType type = result.type().element;
    text += std::exchange(separator, "; ");
    for (int64_t i = 0; i < result.type().element_count(); ++i) {
      const std::string element = to_text(type, reference::load(type, result.data(), i));
      text += (i == 0 ? "" : " ") + (element == "-nan" ? "nan" : element);
    }
  }
  return text;
}

struct Constant {
  TensorType type;
  std::string literal;
};

inline std::string evaluate_op(std::string_view name, const std::vector<Constant>& constants, const TensorType& result,
                               std::string_view attributes = "") {
  FunctionText text;
  Values operands;
  for (const Constant& constant : constants) operands.push_back(text.constant(constant.type, constant.literal));
  return evaluate(text.as_function("main", {text.op(name, operands, result, attributes)}));
}

}  // namespace steppe::test
