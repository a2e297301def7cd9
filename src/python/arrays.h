// Arrays between Python and Steppe, without copies. All here needs the GIL unless it says otherwise.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <set>
#include <vector>

#include "runtime/gpu/device.h"
#include "steppe/array.h"

namespace steppe::python {

// Imports NumPy on first use, so the command line never waits for it. The functions below take what it gives.
nanobind::object dtype_of(ElementType type);

// Views of a call's arguments, and what keeps their memory alive besides the arguments themselves.
class Arguments {
 public:
  // With the program's GPU, if it has one.
  Arguments(size_t count, runtime::gpu::Device* device) : device_(device) { views_.reserve(count); }

  // Throws InputError for anything but an array of the expected element type. The program checks the shape.
  void add(nanobind::handle argument, const TensorType& expected, nanobind::handle expected_dtype);

  const std::vector<ArrayView>& views() const { return views_; }
  bool has_device_arrays() const { return !on_device_.empty(); }
  // Copies the others there. Needs no GIL.
  std::vector<runtime::gpu::DeviceArray> all_on_device() const;

 private:
  ArrayView view_numpy(nanobind::handle object, const TensorType& expected, nanobind::handle expected_dtype) const;
  ArrayView view_dlpack(nanobind::handle object, const TensorType& expected);

  runtime::gpu::Device* device_;
  std::set<size_t> on_device_;
  std::vector<ArrayView> views_;
  std::vector<nanobind::object> scalars_;
  std::vector<nanobind::ndarray<nanobind::ro>> tensors_;
};

nanobind::object to_numpy(Array array, nanobind::handle dtype);

// For `from_dlpack` of any library. Needs: finished work on a CUDA device.
nanobind::object to_dlpack(runtime::gpu::DeviceArray array, runtime::gpu::Device& device);

}  // namespace steppe::python
