#include "python/explanation.h"

#include <nanobind/stl/string.h>

#include "compiler/explain/recording.h"

namespace steppe::python {

namespace nb = nanobind;
using compiler::Recording;

nb::object to_text(std::string_view text) {
  return nb::bytes(text.data(), text.size()).attr("decode")("utf-8", "backslashreplace");
}

nb::object to_python(const Explanation& explanation) {
  return nb::module_::import_("steppe._explanation")
      .attr("Explanation")(to_text(explanation.text), to_text(explanation.json), to_text(explanation.html));
}

void define_recording(nb::module_& module) {
  nb::class_<Recording>(module, "Recording")
      .def(nb::init<>())
      .def("enter", &Recording::enter)
      .def("add_outside",
           [](Recording& self, int section, int64_t key, std::string text, std::string origin, std::string cause,
              double seconds) {
             self.add(section, key, {std::move(text), std::move(origin), std::move(cause), seconds});
           })
      .def("listen_during",
           [](Recording& self, const nb::callable& function) {
             const std::unique_ptr<Recording, std::function<void(Recording*)>> restore(
                 &self, [outer = std::exchange(Recording::of_this_thread(), &self)](Recording*) {
                   Recording::of_this_thread() = outer;
                 });
             function();
           })
      .def("is_empty", [](const Recording& self) { return self.sections().empty(); })
      .def("explain", [](const Recording& self) {
        const auto explain = [&] {
          const nb::gil_scoped_release released;
          return compiler::explain(self);
        };
        return to_python(explain());
      });
}

}  // namespace steppe::python
