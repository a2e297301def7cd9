#include "stablehlo/spelling.h"

#include <fmt/core.h>

#include "stablehlo/module_limits.h"

namespace steppe::stablehlo {

std::string qualified_name(std::string_view op_name) {
  if (op_name.find('.') != std::string_view::npos) return std::string(op_name);
  return fmt::format("{}.{}", op_name == "call" ? "func" : "stablehlo", op_name);
}

std::string spell(const TensorType& type) {
  std::string result = "tensor<";
  for (const int64_t extent : type.shape) result += extent == kDynamicSize ? "?x" : fmt::format("{}x", extent);
  return fmt::format("{}{}>", result, short_name(type.element));
}

std::string spell(std::span<const int64_t> integers) {
  std::string result = "[";
  for (size_t i = 0; i < integers.size(); ++i) {
    if (i == 2 * kMaxRank) return result + ", ...]";
    result += fmt::format("{}{}", i == 0 ? "" : ", ", integers[i]);
  }
  return result + "]";
}

}  // namespace steppe::stablehlo
