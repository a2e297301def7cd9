#pragma once

#include <string_view>

namespace steppe::compiler {

// One line on standard error, if that is a terminal. It leaves nothing behind.
class ProgressBar {
 public:
  ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  void show(double share, std::string_view text);

 private:
  bool is_terminal_;
  bool is_shown_ = false;
};

}  // namespace steppe::compiler
