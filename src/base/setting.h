#pragma once

#include <string>
#include <string_view>

namespace steppe {

// An environment variable in lower case. Empty if it is not set.
std::string setting(const char* name);

// A user's text for a message: in quotes, short and printable.
std::string quote(std::string_view text);

}  // namespace steppe
