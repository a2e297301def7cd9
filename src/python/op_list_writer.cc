#include "python/op_list_writer.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <utility>

#include "compiler/compile_source.h"
#include "python/raw_program.h"
#include "python/sizes.h"
#include "stablehlo/op_list.h"

namespace steppe::python {
namespace {

namespace nb = nanobind;

using stablehlo::ValueId;
using Values = std::vector<ValueId>;
// Each size is an int or a Size.
using Types = std::vector<std::pair<int, nb::handle>>;

// Those that the importer takes as symbols, or does not read.
bool may_vary(const stablehlo::Op& op, std::string_view attribute) {
  constexpr auto kNames =
      std::to_array<std::string_view>({"start_indices", "limit_indices", "edge_padding_low", "edge_padding_high",
                                       "slice_sizes", "window_dimensions", "padding", "offset"});
  return std::ranges::count(kNames, attribute) != 0 || (attribute == "strides" && op.name == "custom_call");
}

class OpListWriter {
 public:
  explicit OpListWriter(std::shared_ptr<index::Assumptions> assumptions)
      : assumptions_(std::move(assumptions)), open_(1) {}

  void locate(const std::string& origin, const std::string& traced_op) {
    location_ = {.line = location_.line + 1, .origin = shared(origin), .traced_op = shared(traced_op)};
  }

  // Of the innermost open region.
  Values add_arguments(const Types& types) {
    const Values values = add_values(types);
    open_.back().arguments.insert(open_.back().arguments.end(), values.begin(), values.end());
    return values;
  }

  void open_region() {
    open_.emplace_back();
    closed_.emplace_back();
  }

  // The next op around it takes it.
  void close_region(Values results) {
    STEPPE_INVARIANT(open_.size() > 1);
    open_.back().results = checked(std::move(results));
    closed_.pop_back();
    closed_.back().push_back(std::move(open_.back()));
    open_.pop_back();
  }

  Values add(std::string name, Values operands, const Types& results, const nb::dict& attributes) {
    stablehlo::Op op{std::move(name), location_, checked(std::move(operands)), add_values(results),
                     std::exchange(closed_.back(), {})};
    for (const auto& [key, value] : attributes) {
      auto attribute_name = nb::cast<std::string>(key);
      op.attributes.emplace(attribute_name, attribute(attribute_name, value, op));
    }
    return open_.back().ops.emplace_back(std::move(op)).results;
  }

  // Says that the last op, a constant scalar, is this size.
  void make_size(const Size& size) {
    STEPPE_INVARIANT(open_.size() == 1);
    open_[0].ops.back().varying_attributes["value"] = {size.expr};
  }

  RawProgram compile(std::string name, Values results, std::map<int, int> donations, const runtime::OpenMpTeam& team,
                     const compiler::Hints& hints, const CompileOptions& options) {
    STEPPE_INVARIANT(open_.size() == 1);
    open_[0].results = checked(std::move(results));
    stablehlo::Module module{
        .function_index = {{"main", 0}}, .name = std::move(name), .coverage = assumptions_->coverage()};
    module.functions.push_back({"main",
                                {},
                                std::exchange(types_, {}),
                                std::exchange(open_[0], {}),
                                std::move(donations),
                                std::move(varying_shapes_)});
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

  static std::vector<index::Expr> exprs_of(nb::handle numbers) {
    std::vector<index::Expr> exprs;
    for (nb::handle number : numbers)
      exprs.push_back(nb::isinstance<Size>(number) ? nb::cast<const Size&>(number).expr : nb::cast<int64_t>(number));
    return exprs;
  }

  std::vector<int64_t> values_of(const std::vector<index::Expr>& sizes) const {
    std::vector<int64_t> values;
    values.reserve(sizes.size());
    for (const index::Expr& size : sizes) values.push_back(assumptions_->value_of(size));
    return values;
  }

  std::vector<int64_t> integers(const std::string& name, std::vector<index::Expr> sizes, stablehlo::Op& op) const {
    const std::vector<int64_t> values = values_of(sizes);
    if (std::ranges::all_of(sizes, &index::Expr::is_constant)) return values;
    if (may_vary(op, name)) {
      op.varying_attributes.emplace(name, std::move(sizes));
    } else {
      for (const index::Expr& size : sizes) assumptions_->fix(size, "needs its " + name + " to be fixed");
    }
    return values;
  }

  Values add_values(const Types& types) {
    Values values;
    values.reserve(types.size());
    for (const auto& [element, shape] : types) {
      STEPPE_INVARIANT(element >= 0 && element < kElementTypeCount);
      const ValueId value = values.emplace_back(static_cast<ValueId>(types_.size()));
      std::vector<index::Expr> sizes = exprs_of(shape);
      const TensorType& type = types_.emplace_back(TensorType{static_cast<ElementType>(element), values_of(sizes)});
      for (int64_t extent : type.shape) STEPPE_INVARIANT(extent >= 0);
      for (index::Expr& size : sizes) size = assumptions_->as_dimension(size);
      if (!std::ranges::all_of(sizes, &index::Expr::is_constant)) varying_shapes_.emplace(value, std::move(sizes));
    }
    return values;
  }

  // Bytes are the elements of the op's result, or one for all.
  stablehlo::Attribute attribute(const std::string& name, nb::handle value, stablehlo::Op& op) const {
    if (nb::isinstance<Size>(value)) return integers(name, {nb::cast<const Size&>(value).expr}, op)[0];
    if (nb::isinstance<nb::int_>(value)) return nb::cast<int64_t>(nb::int_(value));
    if (nb::isinstance<nb::str>(value)) return nb::cast<std::string>(value);
    if (name == "precision_config") return nb::cast<std::vector<std::string>>(value);
    if (!nb::isinstance<nb::bytes>(value)) return integers(name, exprs_of(value), op);
    const auto bytes = nb::borrow<nb::bytes>(value);
    const auto* start = static_cast<const std::byte*>(bytes.data());
    const TensorType& type = types_[op.results.at(0)];
    const bool is_splat = std::cmp_equal(bytes.size(), size_of(type.element));
    STEPPE_INVARIANT(is_splat || std::cmp_equal(bytes.size(), type.byte_size()));
    return stablehlo::Literal{type, is_splat,
                              std::make_shared<const std::vector<std::byte>>(start, start + bytes.size())};
  }

  std::shared_ptr<index::Assumptions> assumptions_;
  std::vector<TensorType> types_;
  std::map<ValueId, std::vector<index::Expr>> varying_shapes_;
  std::vector<stablehlo::Region> open_;                    // the function's body first
  std::vector<std::vector<stablehlo::Region>> closed_{1};  // within each open one
  Location location_;
  std::map<std::string, std::shared_ptr<const std::string>> texts_;
};

}  // namespace

void define_op_list_writer(nb::module_& module) {
  nb::class_<compiler::Hints>(module, "Hints")
      .def("__init__", [](compiler::Hints* hints, std::vector<int> frozen_arguments, std::vector<int> free_results,
                          std::string target) {
        new (hints) compiler::Hints{std::move(frozen_arguments), std::move(free_results), std::move(target)};
      });
  nb::class_<OpListWriter>(module, "OpListWriter")
      .def(nb::init<std::shared_ptr<index::Assumptions>>())
      .def("make_size", &OpListWriter::make_size)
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
