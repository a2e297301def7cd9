#include "base/error.h"

namespace steppe {

std::string at_location(const Location& where, std::string_view message) {
  if (where.column != 0) return fmt::format("{}:{}: {}", where.line, where.column, message);
  if (where.origin) return fmt::format("op {}, traced at {}: {}", where.line, *where.origin, message);
  return where.line == 0 ? std::string(message) : fmt::format("op {}: {}", where.line, message);
}

void report_bug(std::string_view what, const char* file, int line) {
  throw InternalError(fmt::format("a bug in Steppe, please report it: {} ({}:{})", what, file, line));
}

}  // namespace steppe
