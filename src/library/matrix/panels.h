// Shares the work on one large matrix among threads, by panels of columns.
#pragma once

#include <functional>

namespace steppe::library {

struct Panel {
  int first = 0;
  int count = 0;

  int end() const { return first + count; }
};

class Panels {
 public:
  // One thread gets one panel, which leaves the blocking to LAPACK.
  Panels(int columns, int threads);

  int width() const { return width_; }
  bool are_several() const { return width_ < columns_; }

  // These take steps that do not throw, on threads that may call LAPACK.
  void for_each(const std::function<void(Panel)>& step) const;

  // Each panel is started, updated with each one before it as that is finished, and finished. No thread waits for
  // more than the panel that it needs next, and the arithmetic does not depend on who does it.
  void factor(const std::function<void(Panel)>& start, const std::function<void(Panel, Panel finished)>& update,
              const std::function<void(Panel)>& finish) const;

 private:
  int columns_, threads_, width_;
};

}  // namespace steppe::library
