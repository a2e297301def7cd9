#include "stablehlo/op_list.h"

#include "stablehlo/spelling.h"

namespace steppe::stablehlo {
namespace {

template <typename Value>
const Value& attribute_of(const Op& op, std::string_view name, std::string_view kind) {
  const auto found = op.attributes.find(name);
  if (found == op.attributes.end()) {
    throw SourceError(op.location, "{}: attribute {} is missing, expected {}", qualified_name(op.name), name, kind);
  }
  const auto* value = std::get_if<Value>(&found->second);
  if (value == nullptr) {
    throw SourceError(op.location, "{}: attribute {} is not {}", qualified_name(op.name), name, kind);
  }
  return *value;
}

}  // namespace

int64_t Op::integer(std::string_view attribute) const { return attribute_of<int64_t>(*this, attribute, "an integer"); }

const std::vector<int64_t>& Op::integers(std::string_view attribute) const {
  return attribute_of<std::vector<int64_t>>(*this, attribute, "a list of integers");
}

std::vector<index::Expr> Op::sizes(std::string_view attribute) const {
  if (const auto found = varying_attributes.find(attribute); found != varying_attributes.end()) return found->second;
  return {integers(attribute).begin(), integers(attribute).end()};
}

const std::string& Op::text(std::string_view attribute) const {
  return attribute_of<std::string>(*this, attribute, "a name");
}

const Literal& Op::literal(std::string_view attribute) const {
  return attribute_of<Literal>(*this, attribute, "a dense constant");
}

std::vector<TensorType> types_of(const Function& function, const std::vector<ValueId>& values) {
  std::vector<TensorType> types;
  types.reserve(values.size());
  for (const ValueId value : values) types.push_back(function.value_types[value]);
  return types;
}

const Function& Module::callee(const Op& call) const {
  const std::string& name = call.text("callee");
  const auto found = function_index.find(name);
  if (found == function_index.end()) throw SourceError(call.location, "function @{} is not defined", printable(name));
  return functions[found->second];
}

}  // namespace steppe::stablehlo
