#pragma once

#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "pjrt/abi.h"
#include "runtime/gpu/driver.h"

namespace steppe::pjrt {

// Something that happens once.
class Signal {
 public:
  // With the exception that the work ended in, if any.
  void fire(std::exception_ptr error = nullptr);
  bool has_fired();
  // Throws that.
  void wait();

  // Calls it at once if the signal has fired.
  void on_fire(abi::Callback callback, void* context);

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  bool fired_ = false;
  std::exception_ptr error_;
  std::vector<std::pair<abi::Callback, void*>> callbacks_;
};

// Fires when the device reaches the marker, from a thread of its own unless it has already.
std::shared_ptr<Signal> signal_at(const std::shared_ptr<const runtime::gpu::Marker>& marker);

// Events are made once their work is over. Only a GPU's results, and the end of a loan of memory, lie ahead.
struct Event {
  std::shared_ptr<Signal> pending;  // null if it is over; callbacks outlive the event
  const char* mistake = nullptr;    // why it failed
};

}  // namespace steppe::pjrt
