#pragma once

#include <nanobind/nanobind.h>

namespace steppe::python {

// Adds the class Callback, which lets programs call a Python function from any thread.
void define_callback(nanobind::module_& module);

}  // namespace steppe::python
