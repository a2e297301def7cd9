#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <utility>

#include "steppe/error.h"

namespace steppe {

// A place in a program's text, counted from 1.
struct Location {
  int line = 0;
  int column = 0;

  auto operator<=>(const Location&) const = default;
};

// The message starts with "LINE:COLUMN: ". Whoever knows the source's name puts it in front.
class SourceError : public InputError {
 public:
  template <typename... Args>
  SourceError(Location where, fmt::format_string<Args...> format, Args&&... args)
      : InputError(
            fmt::format("{}:{}: {}", where.line, where.column, fmt::format(format, std::forward<Args>(args)...))) {}
};

[[noreturn]] void report_bug(std::string_view what, const char* file, int line);

}  // namespace steppe

#define STEPPE_BUG(what) ::steppe::report_bug(what, __FILE_NAME__, __LINE__)
#define STEPPE_INVARIANT(condition) ((condition) ? void() : STEPPE_BUG(#condition))
