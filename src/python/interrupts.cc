#include "python/interrupts.h"

#include <nanobind/nanobind.h>
#include <unistd.h>

#include <thread>

#include "compiler/tuner.h"

namespace steppe::python {
namespace {

namespace nb = nanobind;

// A tuning that is under way checks more often than this, but for very long kernels.
constexpr double kLongestGap = 1;

std::atomic<bool> is_exiting = false;
std::atomic<double> last_check_elsewhere = -kLongestGap;

// JAX compiles on a thread of its own, which it abandons at Ctrl-C. That thread must neither ask a dying interpreter
// for its lock, nor return to a JAX that has shut down.
void check() {
  if (gettid() == getpid()) {
    const nb::gil_scoped_acquire held;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    return;
  }
  last_check_elsewhere = is_exiting ? -kLongestGap : runtime::steady_seconds();
  while (is_exiting) pause();
}

void halt_other_threads() {
  is_exiting = true;
  while (runtime::steady_seconds() - last_check_elsewhere < kLongestGap)
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
}

}  // namespace

void let_python_interrupt_tuning() {
  compiler::set_interrupt_check(check);
  nb::module_::import_("atexit").attr("register")(nb::cpp_function(halt_other_threads));
}

}  // namespace steppe::python
