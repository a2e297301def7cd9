#include "stablehlo/dynamic/refine.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <stdexcept>
#include <utility>

#include "base/arithmetic.h"
#include "stablehlo/dynamic/result_shapes.h"
#include "stablehlo/dynamic/size_values.h"
#include "stablehlo/module_limits.h"
#include "stablehlo/op_checker.h"
#include "stablehlo/op_table.h"
#include "stablehlo/spelling.h"

namespace steppe::stablehlo {
namespace {

using index::Expr;
using Values = std::vector<ValueId>;

// One call of a function.
struct Frame {
  const Function& function;
  Location caller;
  int depth = 0;
  Values values = Values(function.value_types.size());  // what each of its own has become

  Values operator[](Values own) const {
    for (ValueId& value : own) value = values.at(value);
    return own;
  }
};

// Ops whose last operand is their result's shape.
bool takes_its_shape(std::string_view name) {
  return name == "dynamic_broadcast_in_dim" || name == "dynamic_reshape" || name == "dynamic_iota";
}

class Refiner {
 public:
  Refiner(const Module& module, index::Assumptions& assumptions)
      : module_(module), assumptions_(assumptions), rules_(assumptions), values_(main_, assumptions) {}

  Module run(std::span<const int> symbols) && {
    const Function& main = module_.main();
    main_ = {.name = main.name, .location = main.location, .donations = main.donations};
    Values arguments;
    int next_size = 0;
    for (ValueId argument : main.body.arguments) {
      const TensorType& type = main.value_types[argument];
      Shape shape;
      for (int64_t size : type.shape)
        shape.push_back(size == kDynamicSize ? assumptions_.size(symbols[next_size++]) : size);
      arguments.push_back(add_value(main.location, type, shape));
    }
    Frame frame{main};
    Region body{.arguments = arguments};
    body.results = add_ops(frame, main.body, arguments, body.ops);
    main_.body = std::move(body);

    Module refined{.name = module_.name, .is_for_xla = module_.is_for_xla, .coverage = assumptions_.coverage()};
    refined.functions.push_back(std::move(main_));
    refined.function_index[main.name] = 0;
    // Custom calls may name these.
    for (const Function& function : module_.functions) {
      if (!named_.contains(function.name) || &function == &main) continue;
      refined.function_index[function.name] = refined.functions.size();
      refined.functions.push_back(function);
    }
    return refined;
  }

 private:
  Shape shape_of(ValueId value) const {
    const std::vector<int64_t>& fixed = main_.value_types[value].shape;
    const auto found = main_.varying_shapes.find(value);
    return found == main_.varying_shapes.end() ? Shape(fixed.begin(), fixed.end()) : found->second;
  }

  // `inferred` gives what the declared type leaves open.
  ValueId add_value(const Location& location, TensorType type, const Shape& inferred = {}) {
    Shape shape;
    for (int64_t& size : type.shape) {
      const size_t i = shape.size();
      if (size == kDynamicSize && i >= inferred.size())
        throw SourceError(location, "the sizes of {} do not follow from those of the arguments", spell(type));
      if (size != kDynamicSize && inferred.size() == type.shape.size()) rules_.assume_equal(inferred[i], size);
      Expr& symbol = shape.emplace_back(size == kDynamicSize ? inferred[i] : size);
      size = assumptions_.value_of(symbol);
      if (size < 0) throw SourceError(location, "a size would be {} for these arguments", size);
      symbol = assumptions_.as_dimension(symbol);
    }
    if (volume(type.shape) * size_of(type.element) > static_cast<double>(kMaxSize))
      throw SourceError(location, "{} is too large, expected at most {} bytes", spell(type), kMaxSize);
    const auto value = static_cast<ValueId>(main_.value_types.size());
    main_.value_types.push_back(std::move(type));
    if (!std::ranges::all_of(shape, &Expr::is_constant)) main_.varying_shapes.emplace(value, std::move(shape));
    return value;
  }

  Values add_ops(Frame& frame, const Region& region, const Values& arguments, std::vector<Op>& ops) {
    if (arguments.size() != region.arguments.size()) {
      throw SourceError(frame.caller, "got {}, expected {}", counted(arguments.size(), "operand"),
                        region.arguments.size());
    }
    for (size_t i = 0; i < arguments.size(); ++i) frame.values.at(region.arguments[i]) = arguments[i];
    for (const Op& op : region.ops) {
      size_ += 1 + std::ssize(op.operands);
      if (size_ > kMaxInlinedSize) {
        throw SourceError(op.location, "too large with its calls inlined, expected at most {} ops and operands",
                          kMaxInlinedSize);
      }
      try {
        const Values results = add_op(frame, op, ops);
        for (size_t i = 0; i < op.results.size(); ++i) frame.values.at(op.results[i]) = results.at(i);
      } catch (const std::out_of_range&) {
        throw SourceError(op.location, "{}: its attributes do not fit its operands and results",
                          qualified_name(op.name));
      }
    }
    return frame[region.results];
  }

  // Its arguments have these shapes, or else none is dynamic.
  Region add_region(Frame& frame, const Region& region, const std::vector<Shape>& shapes) {
    Region added;
    for (ValueId argument : region.arguments) {
      const size_t i = added.arguments.size();
      added.arguments.push_back(
          add_value(frame.caller, frame.function.value_types[argument], i < shapes.size() ? shapes[i] : Shape()));
    }
    added.results = add_ops(frame, region, added.arguments, added.ops);
    return added;
  }

  Frame enter(const Frame& caller, const Op& op, const std::string& name) const {
    const auto found = module_.function_index.find(name);
    if (found == module_.function_index.end())
      throw SourceError(op.location, "function @{} is not defined", printable(name));
    if (caller.depth >= kMaxCallDepth)
      throw SourceError(op.location, "calls nest too deeply, expected at most {} levels", kMaxCallDepth);
    return {module_.functions[found->second], op.location, caller.depth + 1};
  }

  Values add_op(Frame& frame, const Op& original, std::vector<Op>& ops) {
    Op op{original.name, original.location, frame[original.operands], {}, {}, original.attributes};
    if (!op.location.origin) op.location.origin = frame.caller.origin;
    if (op.name == "composite") keep_if_native(op);
    if (op.name == "call" || op.name == "composite") {
      Frame callee = enter(frame, op, op.text(op.name == "call" ? "callee" : "decomposition"));
      return add_ops(callee, callee.function.body, op.operands, ops);
    }
    if (op.name == "custom_call" && op.text("call_target_name") == "shape_assertion") {
      check_assertion(op);
      return {};
    }
    std::vector<Shape> results = op.name == "custom_call" ? settle_custom_call(frame, original, op) : settle(op, ops);
    std::vector<Shape> operands;
    operands.reserve(op.operands.size());
    for (ValueId operand : op.operands) operands.push_back(shape_of(operand));
    const int depth = frame.depth++;
    if (depth > kMaxCallDepth)
      throw SourceError(op.location, "regions nest too deeply, expected at most {} levels", kMaxCallDepth);
    for (const Region& region : original.regions)
      op.regions.push_back(add_region(frame, region, op.name == "while" ? operands : std::vector<Shape>()));
    frame.depth = depth;
    for (const Region& region : op.is_control_flow() ? std::span<const Region>() : op.regions) fix_sizes_in(region);
    if (op.is_control_flow()) results = shapes_of_control(op, operands);
    op.results.resize(original.results.size());
    if (results.empty() && !op.is_control_flow()) results = rules_.results_of(op, operands);
    results.resize(op.results.size());
    for (size_t i = 0; i < results.size(); ++i)
      op.results[i] = add_value(op.location, frame.function.value_types[original.results[i]], results[i]);
    if (op.name == "reshape") rules_.assume_equal(product(operands.at(0)), product(shape_of(op.results.at(0))));
    for (size_t i = 0; op.name == "broadcast_in_dim" && i < operands.at(0).size(); ++i) {
      if (operands[0][i] != 1)
        rules_.assume_equal(operands[0][i], shape_of(op.results.at(0)).at(op.integers("broadcast_dimensions").at(i)));
    }
    return append(std::move(op), ops);
  }

  // The importer reads a function of single elements without its sizes.
  void fix_sizes_in(const Region& region) {
    for (const Op& op : region.ops) {
      if (op.varying_attributes.contains("value")) assumptions_.fix(op.sizes("value")[0], "a region asks for a size");
      for (const Region& inner : op.regions) fix_sizes_in(inner);
    }
  }

  Values append(Op op, std::vector<Op>& ops) {
    values_.note(op);
    return ops.emplace_back(std::move(op)).results;
  }

  std::vector<Shape> shapes_of_control(const Op& op, std::vector<Shape> operands) {
    if (op.name != "while") {
      operands.clear();
      for (ValueId result : op.regions.at(0).results) operands.push_back(shape_of(result));
    }
    for (const Region& region : std::span(op.regions).subspan(std::min<size_t>(1, op.regions.size()))) {
      for (size_t i = 0; i < region.results.size(); ++i)
        rules_.assume_equal(operands.at(i), shape_of(region.results[i]));
    }
    return operands;
  }

  // The verifier turns those into ops of our own too, which are quicker than their decompositions.
  void keep_if_native(Op& op) const {
    const OpSpec* spec = op.text("name").starts_with("chlo.") ? find_op(op.text("name")) : nullptr;
    if (spec == nullptr || std::cmp_not_equal(op.operands.size(), spec->operands) ||
        op.attributes.contains("largest") || !is_float(main_.value_types[op.operands[0]].element))
      return;
    op.name = spec->name;
    std::erase_if(op.attributes, [&](const auto& entry) { return spec->find_attribute(entry.first) == nullptr; });
  }

  Shape known(const Op& op, ValueId value) {
    if (std::optional<Shape> elements = values_.of(value)) return *std::move(elements);
    throw SourceError(op.location, "{}: unsupported size that depends on data", qualified_name(op.name));
  }

  void check_assertion(const Op& op) {
    if (known(op, op.operands.at(0)).at(0) != 0) return;
    std::string message =
        op.attributes.contains("error_message") ? op.text("error_message") : "a shape assertion fails";
    for (size_t i = 1; i < op.operands.size(); ++i) {
      const std::string field = fmt::format("{{{}}}", i - 1);
      const std::string value = std::to_string(assumptions_.value_of(known(op, op.operands[i]).at(0)));
      for (size_t at = 0; (at = message.find(field, at)) != std::string::npos;)
        message.replace(at, field.size(), value);
    }
    constexpr size_t kLongestMessage = 2000;
    throw SourceError(op.location, "{}", printable(message, kLongestMessage));
  }

  void set(Op& op, const std::string& attribute, Shape sizes, bool may_vary = true) {
    std::vector<int64_t> values;
    for (Expr& size : sizes) {
      if (!may_vary && !size.is_constant())
        size = assumptions_.fix(size, op.name + " needs its " + attribute + " to be fixed");
      values.push_back(assumptions_.value_of(size));
    }
    op.attributes[attribute] = values;
    if (!std::ranges::all_of(sizes, &Expr::is_constant)) op.varying_attributes[attribute] = std::move(sizes);
  }

  // The last operand becomes an attribute.
  void take(Op& op, const std::string& attribute, bool may_vary = true) {
    set(op, attribute, known(op, op.operands.at(op.operands.size() - 1)), may_vary);
    op.operands.pop_back();
  }

  // Where the padding before a window follows a size's parity, each parity gets a plan.
  void take_padding(Op& op, bool may_vary) {
    Shape padding = known(op, op.operands.at(op.operands.size() - 1));
    for (size_t i = 0; i < padding.size() && !may_vary; i += 2)
      padding[i] = assumptions_.fix(padding[i], op.name + " needs its padding to be fixed");
    set(op, "padding", padding);
    op.operands.pop_back();
  }

  // Makes an op that takes sizes as operands the one that takes attributes. Gives its results' shapes if it had them.
  std::vector<Shape> settle(Op& op, std::vector<Op>& ops) {
    constexpr std::string_view kPrefix = "dynamic_";
    if (takes_its_shape(op.name)) {
      const Shape shape = known(op, op.operands.at(op.operands.size() - 1));
      op.operands.pop_back();
      op.name.erase(0, kPrefix.size());
      return {shape};
    }
    if (op.name == "get_dimension_size") {
      const Expr size = shape_of(op.operands.at(0)).at(op.integer("dimension"));
      op = {"constant", op.location};
      op.attributes["value"] = splat({ElementType::kInt32, {}}, assumptions_.value_of(size));
      if (!size.is_constant()) op.varying_attributes["value"] = {size};
    } else if (op.name == "dynamic_pad") {
      op.name = "pad";
      take(op, "interior_padding", false);
      take(op, "edge_padding_high");
      take(op, "edge_padding_low");
    } else if (op.name == "dynamic_conv") {
      op.name = "convolution";
      take_padding(op, false);
    } else if (op.name == "dynamic_gather") {
      op.name = "gather";
      take(op, "slice_sizes");
    } else if (op.name == "real_dynamic_slice") {
      settle_slice(op, ops);
    }
    return {};
  }

  // Data may pick its start, if its limit is that plus a size.
  void settle_slice(Op& op, std::vector<Op>& ops) {
    op.name = "slice";
    take(op, "strides", false);
    const ValueId start = op.operands.at(1);
    const Op* limit = values_.definition_of(op.operands.at(2));
    const bool is_dense = std::ranges::all_of(op.integers("strides"), [](int64_t stride) { return stride == 1; });
    if (values_.of(start) || limit == nullptr || limit->name != "add" || limit->operands.at(0) != start || !is_dense) {
      take(op, "limit_indices");
      take(op, "start_indices");
      return;
    }
    op = {"dynamic_slice", op.location, {op.operands[0]}};
    set(op, "slice_sizes", known(op, limit->operands.at(1)));
    const ElementType type = main_.value_types[start].element;
    for (int64_t i = 0; i < std::ssize(op.integers("slice_sizes")); ++i) {
      Op one{"slice", op.location, {start}, {add_value(op.location, {type, {1}})}};
      using Integers = std::vector<int64_t>;
      one.attributes = {{"start_indices", Integers{i}}, {"limit_indices", Integers{i + 1}}, {"strides", Integers{1}}};
      const Values element = append(std::move(one), ops);
      op.operands.push_back(append({"reshape", op.location, element, {add_value(op.location, {type, {}})}}, ops)[0]);
    }
  }

  std::vector<Shape> settle_custom_call(const Frame& frame, const Op& original, Op& op) {
    const std::string target = op.text("call_target_name");
    const auto* called = op.attributes.contains("called_computations")
                             ? std::get_if<std::vector<std::string>>(&op.attributes.at("called_computations"))
                             : nullptr;
    if (target == "stablehlo.dynamic_reduce_window" && called != nullptr) {
      Frame callee = enter(frame, op, called->at(0));
      op = {"reduce_window", op.location, op.operands, {}, {add_region(callee, callee.function.body, {})}};
      const Shape windows = known(op, op.operands.at(op.operands.size() - 5));
      take_padding(op, !std::ranges::all_of(windows, &Expr::is_constant));
      for (const char* steps : {"window_dilations", "base_dilations", "window_strides"}) take(op, steps, false);
      take(op, "window_dimensions");
      return {};
    }
    if (target == "stablehlo.dynamic_top_k") {
      const int64_t count = assumptions_.fix(known(op, op.operands.at(1)).at(0), "top_k needs its k to be fixed");
      op = {"chlo.top_k", op.location, {op.operands[0]}, {}, {}, {{"k", count}}};
      return {};
    }
    if (called != nullptr) named_.insert(called->begin(), called->end());
    // The shapes of dynamic results follow the other operands.
    const size_t count = original.results.size();
    const auto is_open = [&](ValueId value) { return is_dynamic(frame.function.value_types[value]); };
    if (op.operands.size() <= count || std::ranges::none_of(original.results, is_open)) return {};
    std::vector<Shape> shapes;
    for (ValueId shape : std::span(op.operands).last(count)) shapes.push_back(known(op, shape));
    op.operands.resize(op.operands.size() - count);
    return shapes;
  }

  const Module& module_;
  index::Assumptions& assumptions_;
  Function main_;
  ShapeRules rules_;
  SizeValues values_;
  std::set<std::string> named_;
  int64_t size_ = 0;
};

}  // namespace

Module refine(const Module& module, index::Assumptions& assumptions, std::span<const int> symbols) {
  return Refiner(module, assumptions).run(symbols);
}

}  // namespace steppe::stablehlo
