#include "base/error.h"

namespace steppe {

std::string at_location(const Location& where, std::string_view message) {
  return fmt::format("{}:{}: {}", where.line, where.column, message);
}

void report_bug(std::string_view what, const char* file, int line) {
  throw InternalError(fmt::format("a bug in Steppe, please report it: {} ({}:{})", what, file, line));
}

}  // namespace steppe
