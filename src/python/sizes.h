// Sizes that vary, as numbers that Python can compute and compare with while it writes an op list.
#pragma once

#include <nanobind/nanobind.h>

#include <memory>

#include "index/coverage.h"

namespace steppe::python {

// Never a constant: arithmetic that gives one gives an int.
struct Size {
  index::Expr expr;
  std::shared_ptr<index::Assumptions> assumptions;

  int64_t value() const { return assumptions->value_of(expr); }
};

// The classes Size, Assumptions and Formulas, and the exception FixedSizesNeeded.
void define_sizes(nanobind::module_& module);

}  // namespace steppe::python
