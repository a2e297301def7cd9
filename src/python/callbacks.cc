#include "python/callbacks.h"

#include <fmt/core.h>
#include <nanobind/ndarray.h>

#include <algorithm>
#include <memory>
#include <stdexcept>
#include <utility>

#include "library/callback.h"
#include "python/arrays.h"
#include "steppe/error.h"

namespace steppe::python {
namespace {

namespace nb = nanobind;

using Operands = std::span<const std::span<const std::byte>>;
using Results = std::span<const std::span<std::byte>>;

// Takes the GIL whenever it needs it, since programs run and are released without.
class PythonFunction {
 public:
  explicit PythonFunction(nb::callable function)
      : function_(std::move(function)), byte_(dtype_of(ElementType::kUInt8)) {}
  PythonFunction(const PythonFunction&) = delete;
  PythonFunction& operator=(const PythonFunction&) = delete;

  ~PythonFunction() {
    const nb::handle function = function_.release();
    const nb::handle byte = byte_.release();
    if (Py_IsInitialized() == 0) return;  // from the start of finalization, when taking the GIL may end this thread
    const nb::gil_scoped_acquire gil;
    function.dec_ref();
    byte.dec_ref();
  }

  void operator()(Operands operands, Results results) const {
    if (Py_IsInitialized() == 0) throw std::runtime_error("a callback cannot run while Python exits");
    const nb::gil_scoped_acquire gil;
    try {
      call(operands, results);
    } catch (const nb::python_error& error) {
      // Only text crosses PJRT, and a request to stop must not be caught with ordinary errors.
      const std::string message = fmt::format("a Python callback failed:\n{}", error.what());
      if (error.matches(PyExc_KeyboardInterrupt)) PyErr_SetInterrupt();
      throw std::runtime_error(message);
    }
  }

 private:
  void call(Operands operands, Results results) const {
    nb::list copies;  // the function may keep them
    for (const auto operand : operands) {
      Array copy({ElementType::kUInt8, {std::ssize(operand)}});
      std::ranges::copy(operand, static_cast<std::byte*>(copy.data()));
      copies.append(to_numpy(std::move(copy), byte_));
    }
    const nb::list given(function_(*copies));
    if (given.size() != results.size()) {
      throw InputError(
          fmt::format("the callback gave {} results, but the program expects {}", given.size(), results.size()));
    }
    for (size_t i = 0; i < results.size(); ++i) {
      nb::ndarray<const uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu> bytes;
      if (!nb::try_cast(given[i], bytes, /*convert=*/false) || bytes.size() != results[i].size()) {
        throw InputError(fmt::format("result {} of the callback is not the {} bytes that the program expects", i,
                                     results[i].size()));
      }
      std::ranges::copy(std::as_bytes(std::span(bytes.data(), bytes.size())), results[i].begin());
    }
  }

  nb::object function_;
  nb::object byte_;
};

class BoundCallback {
 public:
  explicit BoundCallback(nb::callable function)
      : callback_(
            library::Callback::create([shared = std::make_shared<const PythonFunction>(std::move(function))](
                                          Operands operands, Results results) { (*shared)(operands, results); })) {}

  std::int64_t id() const { return callback_->id(); }

 private:
  std::shared_ptr<const library::Callback> callback_;
};

}  // namespace

void define_callback(nb::module_& module) {
  nb::class_<BoundCallback>(module, "Callback", "A function from arrays of bytes to a list of such arrays.")
      .def(nb::init<nb::callable>())
      .def_prop_ro("id", &BoundCallback::id, "The backend_config of a custom call to steppe_callback.");
}

}  // namespace steppe::python
