#pragma once

#include <string_view>
#include <vector>

#include "stablehlo/op_list.h"
#include "stablehlo/op_table.h"
#include "stablehlo/scanner.h"

namespace steppe::stablehlo {

// [1, 2], array<i64: 1, 2> or dense<[1, 2]> : tensor<2xi64>.
std::vector<int64_t> parse_integers(Scanner& scanner);

// Reads attributes into one op, each by the kind that the op table gives it.
class AttributeParser {
 public:
  AttributeParser(Scanner& scanner, const OpSpec& spec, Op& op) : scanner_(scanner), spec_(spec), op_(op) {}

  // {name = value, ...}, if it is next. Skips the attributes of other dialects.
  void parse_optional_dictionary();

  // keyword = value, as in the pretty form.
  void parse_keyword();

  void parse_value(std::string_view name);

  // Throws if the op has it already.
  void set(std::string_view name, Attribute value);

 private:
  void parse_value(const AttributeSpec& attribute);
  void parse_field();
  void parse_entries(std::string_view name);
  void parse_convolution_layout();
  void parse_axis_labels(std::string_view tensor, std::string_view letters, std::string_view first,
                         std::string_view second);
  [[noreturn]] void fail_unknown(const Location& location, std::string_view name,
                                 std::string_view AttributeSpec::* known) const;

  Scanner& scanner_;
  const OpSpec& spec_;
  Op& op_;
};

}  // namespace steppe::stablehlo
