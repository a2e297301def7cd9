#include "compiler/progress_bar.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <string>

#include "base/setting.h"

namespace steppe::compiler {

ProgressBar::ProgressBar() : is_terminal_(isatty(STDERR_FILENO) != 0 && setting("TERM") != "dumb") {}

ProgressBar::~ProgressBar() {
  if (is_shown_) std::fputs("\r\033[K", stderr);
}

void ProgressBar::show(double share, std::string_view text) {
  constexpr int kCells = 20;
  if (!is_terminal_) return;
  const auto filled = static_cast<size_t>(std::clamp(share, 0.0, 1.0) * kCells);
  std::string line = fmt::format("steppe: tuning [{:<{}}] {}", std::string(filled, '#'), kCells, text);
  // A line that wraps could not be overwritten.
  winsize size{};
  if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 && line.size() >= size.ws_col)
    line.resize(size.ws_col - 1);
  std::fputs(("\r" + line + "\033[K").c_str(), stderr);
  is_shown_ = true;
}

}  // namespace steppe::compiler
