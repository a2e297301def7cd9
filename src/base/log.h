#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <utility>

namespace steppe {

enum class LogLevel : std::uint8_t { kInfo, kDebug };

// By STEPPE_LOG. Throws InputError for a value that it does not know.
bool is_logged(LogLevel level);

template <typename... Args>
void log(LogLevel level, fmt::format_string<Args...> format, Args&&... args) {
  if (is_logged(level)) fmt::print(stderr, "steppe: {}\n", fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace steppe
