#pragma once

#include <fmt/core.h>

#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "steppe/error.h"

namespace steppe {

// A place in a program's text, counted from 1. Bytecode has no text, so there `column` is 0 and `line` counts ops.
struct Location {
  int line = 0;
  int column = 0;
  // The code that the program was traced from, such as "train.py:12 (loss)", if the program says.
  std::shared_ptr<const std::string> origin;
  // The op that the user called, such as "aten.softmax", where a front end wrote it as several of ours.
  std::shared_ptr<const std::string> traced_op;

  auto operator<=>(const Location&) const = default;
};

// Of the host or a device.
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

// The message with its place, starting with "LINE:COLUMN: " for text.
std::string at_location(const Location& where, std::string_view message);

// Whoever knows the source's name puts it in front.
class SourceError : public InputError {
 public:
  template <typename... Args>
  SourceError(const Location& where, fmt::format_string<Args...> format, Args&&... args)
      : InputError(at_location(where, fmt::format(format, std::forward<Args>(args)...))) {}
};

[[noreturn]] void report_bug(std::string_view what, const char* file, int line);

}  // namespace steppe

#define STEPPE_BUG(what) ::steppe::report_bug(what, __FILE_NAME__, __LINE__)
#define STEPPE_INVARIANT(condition) ((condition) ? void() : STEPPE_BUG(#condition))
