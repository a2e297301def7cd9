// Arrays between Python and Steppe, without copies. Everything here needs the GIL.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <vector>

#include "steppe/array.h"

namespace steppe::python {

// Imports NumPy on first use, so the command line never waits for it. The functions below take what it gives.
nanobind::object dtype_of(ElementType type);

// Views of a call's arguments, and what keeps their memory alive besides the arguments themselves.
class Arguments {
 public:
  explicit Arguments(size_t count) { views_.reserve(count); }

  // Throws InputError for anything but an array of the expected element type. The program checks the shape.
  void add(nanobind::handle argument, const TensorType& expected, nanobind::handle expected_dtype);

  const std::vector<ArrayView>& views() const { return views_; }

 private:
  ArrayView view_numpy(nanobind::handle object, const TensorType& expected, nanobind::handle expected_dtype) const;
  ArrayView view_dlpack(nanobind::handle object, const TensorType& expected);

  std::vector<ArrayView> views_;
  std::vector<nanobind::object> scalars_;
  std::vector<nanobind::ndarray<nanobind::ro>> tensors_;
};

nanobind::object to_numpy(Array array, nanobind::handle dtype);

}  // namespace steppe::python
