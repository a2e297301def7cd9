#include "python/interrupts.h"

#include <nanobind/nanobind.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <ctime>

#include "base/interrupt.h"
#include "pjrt/plugin.h"
#include "steppe/error.h"

namespace steppe::python {
namespace {

namespace nb = nanobind;

// Taking the GIL from a busy thread costs 5 ms.
constexpr std::int64_t kMillisecondsPerCheck = 100;

std::atomic<bool> is_exiting = false;

bool is_due() {
  thread_local std::int64_t due = 0;
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
  const std::int64_t now = (time.tv_sec * 1000) + (time.tv_nsec / 1'000'000);
  if (now < due) return false;
  due = now + kMillisecondsPerCheck;
  return true;
}

void check(Work work) {
  if (!is_due()) return;
  if (gettid() != getpid()) {
    // JAX compiles on a thread of its own, which it abandons at Ctrl-C, and waits for at exit.
    if (is_exiting && work == Work::kDispensable) throw Error("the tuning ended, as Python is exiting");
    return;
  }
  const nb::gil_scoped_acquire held;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

// Only text crosses PJRT, and a request to stop must not be caught with ordinary errors.
bool signal_again(const std::exception& error) {
  const auto* from_python = dynamic_cast<const nb::python_error*>(&error);
  if (from_python == nullptr) return false;
  const nb::gil_scoped_acquire held;
  if (!from_python->matches(PyExc_KeyboardInterrupt)) return false;
  PyErr_SetInterrupt();
  return true;
}

}  // namespace

void let_python_interrupt() {
  set_interrupt_check(check);
  pjrt::set_interrupt_forwarder(signal_again);
  nb::module_::import_("atexit").attr("register")(nb::cpp_function([] { is_exiting = true; }));
}

}  // namespace steppe::python
