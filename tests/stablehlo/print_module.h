#pragma once

#include <gtest/gtest.h>

#include <map>
#include <string>

#include "stablehlo/op_list.h"
#include "stablehlo/spelling.h"

namespace steppe::stablehlo {

struct AttributePrinter {
  std::string operator()(const auto& value) const { return ::testing::PrintToString(value); }
  std::string operator()(const Literal& value) const { return spell(value.type) + (*this)(*value.bytes); }
};

// Numbers the values in order of appearance, so that equal programs print alike.
inline std::string print(const Function& function, const Region& region, std::map<ValueId, size_t>& numbers) {
  std::string text;
  const auto print_values = [&](const std::vector<ValueId>& values) {
    for (const ValueId value : values) {
      text += fmt::format("%{}:{} ", numbers.emplace(value, numbers.size()).first->second,
                          spell(function.value_types[value]));
    }
  };
  print_values(region.arguments);
  for (const Op& op : region.ops) {
    text += "\n";
    print_values(op.results);
    text += op.name;
    print_values(op.operands);
    for (const auto& [name, value] : op.attributes) text += name + "=" + std::visit(AttributePrinter(), value);
    for (const Region& inner : op.regions) text += "{" + print(function, inner, numbers) + "}";
  }
  print_values(region.results);
  return text;
}

inline std::string print(const Module& module) {
  std::string text;
  for (const Function& function : module.functions) {
    std::map<ValueId, size_t> numbers;
    text += function.name + print(function, function.body, numbers);
  }
  return text;
}

}  // namespace steppe::stablehlo
