#pragma once

#include <nanobind/nanobind.h>

namespace steppe::python {

// The class OpListWriter, with which a front end in Python writes an op list and compiles it.
void define_op_list_writer(nanobind::module_& module);

}  // namespace steppe::python
