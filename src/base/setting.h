#pragma once

#include <string>

namespace steppe {

// An environment variable in lower case. Empty if it is not set.
std::string setting(const char* name);

}  // namespace steppe
