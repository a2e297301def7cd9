#include "base/text.h"

#include <fmt/core.h>

namespace steppe {

std::string printable(std::string_view text, size_t longest) {
  std::string result;
  for (const unsigned char byte : text.substr(0, longest)) {
    result += byte >= ' ' && byte <= '~' ? std::string(1, static_cast<char>(byte)) : fmt::format("\\x{:02X}", byte);
  }
  return text.size() > longest ? result + "..." : result;
}

std::string quote(std::string_view text) { return fmt::format("'{}'", printable(text, 60)); }

}  // namespace steppe
