#include "base/log.h"

#include "base/setting.h"
#include "base/text.h"
#include "steppe/error.h"

namespace steppe {

bool is_logged(LogLevel level) {
  const std::string text = setting("STEPPE_LOG");
  if (text.empty() || text == "0") return false;
  if (text == "1" || text == "info") return level == LogLevel::kInfo;
  if (text == "debug") return true;
  throw InputError(fmt::format("STEPPE_LOG is {}, expected 0, 1, info or debug", quote(text)));
}

}  // namespace steppe
