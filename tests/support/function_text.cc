#include "support/function_text.h"

#include <fmt/format.h>

#include <utility>

namespace steppe::test {
namespace {

template <typename Item, typename Describe>
std::string list(const std::vector<Item>& items, Describe describe) {
  std::string text;
  for (const Item& item : items) text += (text.empty() ? "" : ", ") + describe(item);
  return text;
}

std::string names(const Values& values) {
  return list(values, [](const Value& value) { return value.name; });
}

std::string types(const Values& values) {
  return list(values, [](const Value& value) { return type_text(value.type); });
}

std::string declarations(const Values& values) {
  return list(values, [](const Value& value) { return value.name + ": " + type_text(value.type); });
}

std::string region_text(const Values& arguments, std::string_view body, const Values& results) {
  return fmt::format("{{\n  ^bb0({}):\n{}  \"stablehlo.return\"({}) : ({}) -> ()\n  }}", declarations(arguments), body,
                     names(results), types(results));
}

}  // namespace

std::vector<TensorType> types_of(const Values& values) {
  std::vector<TensorType> found;
  for (const Value& value : values) found.push_back(value.type);
  return found;
}

std::string type_text(const TensorType& type) {
  return fmt::format("tensor<{}{}{}>", fmt::join(type.shape, "x"), type.shape.empty() ? "" : "x",
                     short_name(type.element));
}

std::string array_attribute(std::string_view name, const std::vector<int64_t>& values) {
  return fmt::format("{} = array<i64{}{}>", name, values.empty() ? "" : ": ", fmt::join(values, ", "));
}

Value FunctionText::argument(const TensorType& type) {
  arguments_.push_back({fmt::format("%{}arg{}", prefix_, arguments_.size()), type});
  return arguments_.back();
}

Value FunctionText::op(std::string_view name, const Values& operands, const TensorType& type,
                       std::string_view attributes) {
  return op_with_results(name, operands, {type}, attributes)[0];
}

Values FunctionText::op_with_results(std::string_view name, const Values& operands,
                                     const std::vector<TensorType>& result_types, std::string_view attributes,
                                     std::string_view region) {
  const std::string base = fmt::format("%{}{}", prefix_, op_count_++);
  const bool several = result_types.size() > 1;
  Values results;
  for (const TensorType& type : result_types) {
    results.push_back({several ? fmt::format("{}#{}", base, results.size()) : base, type});
  }
  body_ += several ? fmt::format("  {}:{}", base, results.size()) : "  " + base;
  body_ += fmt::format(" = \"{}{}\"({})", name.find('.') == std::string_view::npos ? "stablehlo." : "", name,
                       names(operands));
  if (!region.empty()) body_ += fmt::format(" ({})", region);
  if (!attributes.empty()) body_ += fmt::format(" {{{}}}", attributes);
  body_ += fmt::format(" : ({}) -> ({})\n", types(operands), types(results));
  return results;
}

Value FunctionText::constant(const TensorType& type, std::string_view literal) {
  return op("constant", {}, type, fmt::format("value = dense<{}> : {}", literal, type_text(type)));
}

Value FunctionText::compare(std::string_view direction, const Value& lhs, const Value& rhs, bool total_order) {
  return op("compare", {lhs, rhs}, {ElementType::kBool, lhs.shape()},
            fmt::format("comparison_direction = #stablehlo<comparison_direction {}>{}", direction,
                        total_order ? ", compare_type = #stablehlo<comparison_type TOTALORDER>" : ""));
}

std::string FunctionText::as_function(std::string_view name, const Values& results) const {
  return fmt::format("func.func {} @{}({}) -> ({}) {{\n{}  return {} : {}\n}}\n", name == "main" ? "public" : "private",
                     name, declarations(arguments_), types(results), body_, names(results), types(results));
}

std::string FunctionText::as_region(const Values& results) const { return region_text(arguments_, body_, results); }

std::string FunctionText::region(const std::vector<TensorType>& arguments, const RegionWriter& write) {
  const int number = op_count_++;
  Values formals;
  for (const TensorType& type : arguments)
    formals.push_back({fmt::format("%{}in{}_{}", prefix_, number, formals.size()), type});
  std::string outer = std::exchange(body_, "");
  const Values results = write(formals);
  return region_text(formals, std::exchange(body_, std::move(outer)), results);
}

}  // namespace steppe::test
