#include "base/error.h"

namespace steppe {

void report_bug(std::string_view what, const char* file, int line) {
  throw InternalError(fmt::format("a bug in Steppe, please report it: {} ({}:{})", what, file, line));
}

}  // namespace steppe
