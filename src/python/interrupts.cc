#include "python/interrupts.h"

#include <nanobind/nanobind.h>
#include <unistd.h>

#include "compiler/tuner.h"

namespace steppe::python {
namespace {

namespace nb = nanobind;

std::atomic<bool> is_exiting = false;

// JAX compiles on a thread of its own, which it abandons at Ctrl-C. That thread must neither ask a dying interpreter
// for its lock, nor hand a program to a JAX that has shut down.
void check() {
  if (gettid() != getpid()) {
    if (is_exiting) throw Error("the tuning ended, as Python is exiting");
    return;
  }
  const nb::gil_scoped_acquire held;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

}  // namespace

void let_python_interrupt_tuning() {
  compiler::set_interrupt_check(check);
  nb::module_::import_("atexit").attr("register")(nb::cpp_function([] { is_exiting = true; }));
}

}  // namespace steppe::python
