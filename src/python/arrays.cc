#include "python/arrays.h"

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#include <fmt/format.h>
#include <numpy/arrayobject.h>

#include <array>
#include <bit>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "runtime/arguments.h"
#include "steppe/error.h"

namespace steppe::python {
namespace {

namespace nb = nanobind;

static_assert(std::is_same_v<npy_intp, int64_t>);

PyArray_Descr* as_descr(nb::handle dtype) { return reinterpret_cast<PyArray_Descr*>(dtype.ptr()); }

nb::object checked(PyObject* object) {
  if (object == nullptr) throw nb::python_error();
  return nb::steal(object);
}

// C's long and long long are two dtypes for one type.
bool is_same_type(const PyArray_Descr* a, const PyArray_Descr* b) {
  if (!PyArray_ISNBO(a->byteorder)) return false;
  return a->type_num == b->type_num || (PyTypeNum_ISINTEGER(a->type_num) && PyTypeNum_ISINTEGER(b->type_num) &&
                                        a->kind == b->kind && PyDataType_ELSIZE(a) == PyDataType_ELSIZE(b));
}

// As NumPy would name it.
std::string dlpack_name(nb::dlpack::dtype dtype) {
  using Code = nb::dlpack::dtype_code;
  const auto sized = [&](std::string_view kind) { return fmt::format("{}{}", kind, dtype.bits); };
  if (dtype.lanes != 1) return fmt::format("vectors of {}", dtype.lanes);
  if (dtype.bits < 8) return fmt::format("packed {}-bit elements", dtype.bits);
  switch (static_cast<Code>(dtype.code)) {
    case Code::Int: return sized("int");
    case Code::UInt: return sized("uint");
    case Code::Float: return sized("float");
    case Code::Bfloat: return sized("bfloat");
    case Code::Complex: return sized("complex");
    case Code::Bool: return dtype.bits == 8 ? "bool" : sized("bool");
    default: break;
  }
  // DLPack 1.1 numbers these from 7. Its types of fewer bits are packed, unlike ours.
  constexpr unsigned kFirstFloat8 = 7;
  constexpr std::array kFloat8 = {"e3m4", "e4m3", "e4m3b11fnuz", "e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu"};
  const unsigned format = dtype.code - kFirstFloat8;
  if (dtype.bits == 8 && format < kFloat8.size()) return fmt::format("float8_{}", kFloat8[format]);
  return fmt::format("DLPack type {} of {} bits", dtype.code, dtype.bits);
}

bool is_cuda(const runtime::gpu::Device* device) { return device != nullptr && device->name().starts_with("cuda"); }

nb::object dlpack_capsule(nb::handle object, bool may_be_on_cuda) {
  // PyTorch exports a lazily negated view without its sign.
  const nb::object tensor = nb::hasattr(object, "resolve_neg") ? object.attr("resolve_neg")() : nb::borrow(object);
  nb::dict keywords;
  // The exporter then has the legacy default stream, which is ours, wait for its own work.
  if (may_be_on_cuda && nb::cast<int>(nb::int_(tensor.attr("__dlpack_device__")()[0])) == nb::device::cuda::value)
    keywords["stream"] = 1;
  try {
    return tensor.attr("__dlpack__")(nb::arg("max_version") = nb::make_tuple(1, 0), **keywords);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError)) throw;
  }
  return tensor.attr("__dlpack__")(**keywords);  // an exporter from before DLPack 1.0
}

[[noreturn]] void refuse(size_t position, std::string_view what, const TensorType& expected) {
  throw InputError(fmt::format("argument {} is {}, but the program expects {}", position, what, to_string(expected)));
}

std::string describe(std::string_view element, const ArrayView& view) {
  return fmt::format("{}[{}]", element, fmt::join(view.type.shape, ", "));
}

}  // namespace

nb::object dtype_of(ElementType type) {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
  const std::string name(name_of(type));
  const nb::module_ numpy = nb::module_::import_("numpy");
  const nb::module_ home = nb::hasattr(numpy, name.c_str()) ? numpy : nb::module_::import_("ml_dtypes");
  return numpy.attr("dtype")(home.attr(name.c_str()));
}

void Arguments::add(nb::handle argument, const TensorType& expected, nb::handle expected_dtype) {
  if (PyArray_Check(argument.ptr())) {
    views_.push_back(view_numpy(argument, expected, expected_dtype));
  } else if (PyArray_IsScalar(argument.ptr(), Generic)) {
    scalars_.push_back(checked(PyArray_FromScalar(argument.ptr(), nullptr)));
    views_.push_back(view_numpy(scalars_.back(), expected, expected_dtype));
  } else if (nb::hasattr(argument, "__dlpack__")) {
    views_.push_back(view_dlpack(argument, expected));
  } else {
    throw InputError(fmt::format(
        "argument {} is of type {}, but the program expects {}, as a NumPy array or scalar or a DLPack tensor",
        views_.size(), nb::inst_name(argument).c_str(), to_string(expected)));
  }
}

ArrayView Arguments::view_numpy(nb::handle object, const TensorType& expected, nb::handle expected_dtype) const {
  auto* array = reinterpret_cast<PyArrayObject*>(object.ptr());
  const int rank = PyArray_NDIM(array);
  ArrayView view = {PyArray_DATA(array), {expected.element, {PyArray_DIMS(array), PyArray_DIMS(array) + rank}}, {}};
  if (!is_same_type(PyArray_DESCR(array), as_descr(expected_dtype))) {
    const std::string order = PyArray_ISNOTSWAPPED(array) ? "" : "byte-swapped ";
    refuse(views_.size(), order + describe(nb::str(object.attr("dtype").attr("name")).c_str(), view), expected);
  }
  if (!PyArray_IS_C_CONTIGUOUS(array)) view.byte_strides.assign(PyArray_STRIDES(array), PyArray_STRIDES(array) + rank);
  return view;
}

ArrayView Arguments::view_dlpack(nb::handle object, const TensorType& expected) {
  const size_t position = views_.size();
  nb::object capsule;
  try {
    const auto ask = [&] { capsule = dlpack_capsule(object, is_cuda(device_)); };
    // PyTorch exports only from the current device.
    device_ == nullptr ? ask() : device_->driver().while_current(ask);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    throw InputError(
        fmt::format("argument {} cannot be read through DLPack: {}", position, nb::str(error.value()).c_str()));
  }
  nb::ndarray<nb::ro>& tensor = tensors_.emplace_back();
  if (!nb::try_cast(capsule, tensor, /*convert=*/false)) {
    throw InputError(fmt::format("argument {} cannot be read through DLPack: __dlpack__ gave no tensor", position));
  }
  if (is_cuda(device_) && tensor.device_type() == nb::device::cuda::value && tensor.device_id() == device_->number()) {
    on_device_.insert(position);
  } else if (tensor.device_type() != nb::device::cpu::value && tensor.device_type() != nb::device::cuda_host::value) {
    const std::string name =
        tensor.device_type() == nb::device::cuda::value ? fmt::format(" ('cuda:{}')", tensor.device_id()) : "";
    throw InputError(fmt::format("argument {} is on a device of DLPack type {}{}, but the program runs on {}", position,
                                 tensor.device_type(), name,
                                 device_ == nullptr ? "the CPU" : "'" + device_->name() + "'"));
  }
  ArrayView view = {tensor.data(), {expected.element, {tensor.shape_ptr(), tensor.shape_ptr() + tensor.ndim()}}, {}};
  const std::string element = dlpack_name(tensor.dtype());
  if (element != name_of(expected.element)) refuse(position, describe(element, view), expected);
  for (size_t axis = 0; axis < tensor.ndim(); ++axis) {
    view.byte_strides.push_back(tensor.stride(axis) * size_of(expected.element));
  }
  if (on_device_.contains(position) && !runtime::is_dense(view))
    throw InputError(fmt::format("argument {} is on the GPU with strides, but must be contiguous there", position));
  return view;
}

std::vector<runtime::gpu::DeviceArray> Arguments::all_on_device() const {
  std::vector<runtime::gpu::DeviceArray> arrays(views_.size());
  for (size_t i = 0; i < views_.size(); ++i) {
    const ArrayView& view = views_[i];
    arrays[i] = on_device_.contains(i)
                    ? runtime::gpu::DeviceArray{view.type, {reinterpret_cast<std::uintptr_t>(view.data)}}
                    : device_->upload(view);
  }
  return arrays;
}

nb::object to_dlpack(runtime::gpu::DeviceArray array, runtime::gpu::Device& device) {
  const ElementType element = array.type.element;
  nb::dlpack::dtype dtype{0, static_cast<std::uint8_t>(8 * size_of(element)), 1};
  constexpr int kLastCode = 14;
  while (dtype.code <= kLastCode && dlpack_name(dtype) != name_of(element)) ++dtype.code;
  if (dtype.code > kLastCode)
    throw InputError(fmt::format("a result of {} cannot stay on the GPU, as DLPack lacks that type", name_of(element)));
  const std::vector<size_t> shape(array.type.shape.begin(), array.type.shape.end());
  void* data = std::bit_cast<void*>(array.pointer.allocation);
  auto owned = std::make_unique<runtime::gpu::DeviceArray>(device.lend(std::move(array)));
  const nb::capsule owner(owned.get(),
                          [](void* pointer) noexcept { delete static_cast<runtime::gpu::DeviceArray*>(pointer); });
  std::ignore = owned.release();
  return nb::cast(nb::ndarray<nb::array_api>(data, shape.size(), shape.data(), owner, nullptr, dtype,
                                             nb::device::cuda::value, device.number()));
}

nb::object to_numpy(Array array, nb::handle dtype) {
  auto owned = std::make_unique<Array>(std::move(array));
  nb::capsule owner(owned.get(), [](void* pointer) noexcept { delete static_cast<Array*>(pointer); });
  Array& result = *owned.release();
  const std::vector<int64_t>& shape = result.type().shape;
  // Both calls take over a reference.
  nb::object object =
      checked(PyArray_NewFromDescr(&PyArray_Type, as_descr(dtype.inc_ref()), static_cast<int>(shape.size()),
                                   shape.data(), nullptr, result.data(), NPY_ARRAY_CARRAY, nullptr));
  if (PyArray_SetBaseObject(reinterpret_cast<PyArrayObject*>(object.ptr()), owner.release().ptr()) < 0) {
    throw nb::python_error();
  }
  return object;
}

}  // namespace steppe::python
