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

// The results of a program without arguments, as text: "1 2; true". A complex element is its two parts.
inline std::string evaluate(std::string_view source) {
  std::string text;
  std::string_view separator;
  for (const Array& result : reference::interpret(stablehlo::read_module(source), {})) {
    const ElementType type = part_type(result.type().element);
    text += std::exchange(separator, "; ");
    for (int64_t i = 0; i < storage_type(result.type()).element_count(); ++i) {
      const std::string element = to_text(type, reference::load(type, result.data(), i));
      text += (i == 0 ? "" : " ") + (element == "-nan" ? "nan" : element);
    }
  }
  return text;
}

// `ops` define %r, of a type such as "2x3xf32".
inline std::string evaluate_result(std::string_view ops, std::string_view type) {
  return evaluate(fmt::format("func.func @main() -> tensor<{1}> {{\n{0}\nreturn %r : tensor<{1}>\n}}", ops, type));
}

struct Constant {
  TensorType type;
  std::string literal;
};

inline std::string evaluate_results(std::string_view name, const std::vector<Constant>& constants,
                                    const std::vector<TensorType>& results, std::string_view attributes = "") {
  FunctionText text;
  Values operands;
  for (const Constant& constant : constants) operands.push_back(text.constant(constant.type, constant.literal));
  return evaluate(text.as_function("main", text.op_with_results(name, operands, results, attributes)));
}

inline std::string evaluate_op(std::string_view name, const std::vector<Constant>& constants, const TensorType& result,
                               std::string_view attributes = "") {
  return evaluate_results(name, constants, {result}, attributes);
}

}  // namespace steppe::test
