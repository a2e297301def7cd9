#include "python/op_list_writer.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <utility>

#include "compiler/compile_source.h"
#include "python/raw_program.h"
#include "stablehlo/op_list.h"

namespace steppe::python {
namespace {

namespace nb = nanobind;

using stablehlo::ValueId;
using Values = std::vector<ValueId>;
using Types = std::vector<std::pair<int, std::vector<int64_t>>>;

class OpListWriter {
 public:
  OpListWriter() : open_(1) {}

  void locate(const std::string& origin, const std::string& traced_op) {
    location_ = {.line = location_.line + 1, .origin = shared(origin), .traced_op = shared(traced_op)};
  }

  // Of the innermost open region.
  Values add_arguments(const Types& types) {
    const Values values = add_values(types);
    open_.back().arguments.insert(open_.back().arguments.end(), values.begin(), values.end());
    return values;
  }

  void open_region() { open_.emplace_back(); }

  // The next op takes it.
  void close_region(Values results) {
    STEPPE_INVARIANT(open_.size() > 1);
    open_.back().results = checked(std::move(results));
    closed_.push_back(std::move(open_.back()));
    open_.pop_back();
  }

  Values add(std::string name, Values operands, const Types& results, const nb::dict& attributes) {
    stablehlo::Op op{std::move(name), location_, checked(std::move(operands)), add_values(results),
                     std::exchange(closed_, {})};
    for (const auto& [key, value] : attributes) op.attributes.emplace(nb::cast<std::string>(key), attribute(value, op));
    return open_.back().ops.emplace_back(std::move(op)).results;
  }

  RawProgram compile(std::string name, Values results, std::map<int, int> donations, const runtime::OpenMpTeam& team,
                     const compiler::Hints& hints, const CompileOptions& options) {
    STEPPE_INVARIANT(open_.size() == 1);
    open_[0].results = checked(std::move(results));
    stablehlo::Module module{.function_index = {{"main", 0}}, .name = std::move(name)};
    module.functions.push_back(
        {"main", {}, std::exchange(types_, {}), std::exchange(open_[0], {}), std::move(donations)});
    const nb::gil_scoped_release released;
    const runtime::BorrowedTeam borrowed(team);
    return {compiler::compile_op_list(std::move(module), team.size, hints, options), team};
  }

 private:
  std::shared_ptr<const std::string> shared(const std::string& text) {
    std::shared_ptr<const std::string>& known = texts_[text];
    if (!known && !text.empty()) known = std::make_shared<const std::string>(text);
    return known;
  }

  Values checked(Values values) const {
    for (ValueId value : values) STEPPE_INVARIANT(value >= 0 && value < std::ssize(types_));
    return values;
  }

  Values add_values(const Types& types) {
    Values values;
    values.reserve(types.size());
    for (const auto& [element, shape] : types) {
      STEPPE_INVARIANT(element >= 0 && element < kElementTypeCount);
      for (int64_t extent : shape) STEPPE_INVARIANT(extent >= 0);
      values.push_back(static_cast<ValueId>(types_.size()));
      types_.push_back({static_cast<ElementType>(element), shape});
    }
    return values;
  }

  // Bytes are the elements of the op's result, or one for all.
  stablehlo::Attribute attribute(nb::handle value, const stablehlo::Op& op) const {
    if (nb::isinstance<nb::int_>(value)) return nb::cast<int64_t>(nb::int_(value));
    if (nb::isinstance<nb::str>(value)) return nb::cast<std::string>(value);
    if (!nb::isinstance<nb::bytes>(value)) return nb::cast<std::vector<int64_t>>(value);
    const auto bytes = nb::borrow<nb::bytes>(value);
    const auto* start = static_cast<const std::byte*>(bytes.data());
    const TensorType& type = types_[op.results.at(0)];
    const bool is_splat = std::cmp_equal(bytes.size(), size_of(type.element));
    STEPPE_INVARIANT(is_splat || std::cmp_equal(bytes.size(), type.byte_size()));
    return stablehlo::Literal{type, is_splat,
                              std::make_shared<const std::vector<std::byte>>(start, start + bytes.size())};
  }

  std::vector<TensorType> types_;
  std::vector<stablehlo::Region> open_;  // the function's body first
  std::vector<stablehlo::Region> closed_;
  Location location_;
  std::map<std::string, std::shared_ptr<const std::string>> texts_;
};

}  // namespace

void define_op_list_writer(nb::module_& module) {
  nb::class_<compiler::Hints>(module, "Hints")
      .def("__init__", [](compiler::Hints* hints, std::vector<int64_t> varying_sizes, std::vector<int> frozen_arguments,
                          std::vector<int> free_results, std::string target) {
        new (hints) compiler::Hints{std::move(varying_sizes), std::move(frozen_arguments), std::move(free_results),
                                    std::move(target)};
      });
  nb::class_<OpListWriter>(module, "OpListWriter")
      .def(nb::init<>())
      .def("locate", &OpListWriter::locate)
      .def("add_arguments", &OpListWriter::add_arguments)
      .def("open_region", &OpListWriter::open_region)
      .def("close_region", &OpListWriter::close_region)
      .def("add", &OpListWriter::add)
      .def("compile", &OpListWriter::compile);
  module.def("element_type_names", [] {
    std::vector<std::string> names;
    names.reserve(kElementTypeCount);
    for (int i = 0; i < kElementTypeCount; ++i) names.emplace_back(name_of(static_cast<ElementType>(i)));
    return names;
  });
}

}  // namespace steppe::python
