#include "stablehlo/spelling.h"

#include <fmt/core.h>

#include "stablehlo/module_limits.h"

namespace steppe::stablehlo {

std::string printable(std::string_view text) {
  constexpr size_t kMaxLength = 48;
  std::string result;
  for (const unsigned char byte : text.substr(0, kMaxLength)) {
    if (byte >= ' ' && byte <= '~') {
      result += static_cast<char>(byte);
    } else {
      result += fmt::format("\\x{:02X}", byte);
    }
  }
  return text.size() > kMaxLength ? result + "..." : result;
}

std::string qualified_name(std::string_view op_name) {
  if (op_name.find('.') != std::string_view::npos) return std::string(op_name);
  return fmt::format("{}.{}", op_name == "call" ? "func" : "stablehlo", op_name);
}

std::string spell(const TensorType& type) {
  std::string result = "tensor<";
  for (const int64_t extent : type.shape) result += fmt::format("{}x", extent);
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

std::string counted(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace steppe::stablehlo
