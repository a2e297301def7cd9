#pragma once

#include <nanobind/nanobind.h>

#include "steppe/steppe.h"

namespace steppe::python {

// Messages quote sources and file names, which need not be UTF-8.
nanobind::object to_text(std::string_view text);

// As a steppe.Explanation.
nanobind::object to_python(const Explanation& explanation);

void define_recording(nanobind::module_& module);

}  // namespace steppe::python
