// Pieces of messages and reports.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace steppe {

// The start of a user's text, in printable ASCII, so that it puts no control characters on a terminal.
std::string printable(std::string_view text, size_t longest = 48);
// The same in quotes.
std::string quote(std::string_view text);

// "1 operand" or "2 operands".
template <typename Count>
std::string counted(Count count, std::string_view noun) {
  return std::to_string(static_cast<std::int64_t>(count)) + " " + std::string(noun) + (count == 1 ? "" : "s");
}

}  // namespace steppe
