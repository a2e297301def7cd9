#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "pjrt/abi.h"

namespace steppe::pjrt {

// Something that happens once.
class Signal {
 public:
  void fire();
  bool has_fired();
  void wait();

  // Calls it at once if the signal has fired.
  void on_fire(abi::Callback callback, void* context);

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  bool fired_ = false;
  std::vector<std::pair<abi::Callback, void*>> callbacks_;
};

// Events are made once their work is over, or for a GPU's launches, queued. Only the end of a loan of memory lies
// ahead.
struct Event {
  std::shared_ptr<Signal> pending;  // null if it is over; callbacks outlive the event
  const char* mistake = nullptr;    // why it failed
};

}  // namespace steppe::pjrt
