#include "base/setting.h"

#include <fmt/core.h>

#include <cstdlib>

namespace steppe {

std::string setting(const char* name) {
  const char* value = std::getenv(name);
  std::string text = value == nullptr ? "" : value;
  for (char& letter : text) letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  return text;
}

std::string quote(std::string_view text) {
  constexpr size_t kLongest = 60;
  std::string result = "'";
  for (char letter : text.substr(0, kLongest)) {
    result += letter >= ' ' && letter <= '~' ? std::string(1, letter)
                                             : fmt::format("\\x{:02x}", static_cast<unsigned char>(letter));
  }
  return result + (text.size() > kLongest ? "...'" : "'");
}

}  // namespace steppe
