#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "stablehlo/op_list.h"
#include "stablehlo/op_table.h"
#include "stablehlo/origins.h"
#include "stablehlo/parse_type.h"
#include "stablehlo/scanner.h"

namespace steppe::stablehlo {

// Throws for an unsupported op. `name` is as in the source.
const OpSpec& supported_op(const Location& location, std::string_view name);

// An argument's {attributes}. Gives the result that it is donated to, kAnyResult, or nothing.
std::optional<int> parse_donation(Scanner& scanner);

// Reads the regions and ops of one function, and resolves the names of its values. A tuple becomes consecutive
// values, one for each tensor in it.
class BodyParser {
 public:
  struct Argument {
    Location location;
    std::string_view name;
    Type type;
    std::optional<int> donation;  // as in Function::donations
  };

  struct Value {
    Type type;
    ValueId first;
  };

  struct Use {
    Location location;
    std::string_view name;
    const Value* value;
  };

  BodyParser(Scanner& scanner, Origins& origins, Function& function)
      : scanner_(scanner), origins_(origins), function_(function) {}

  Scanner& scanner() { return scanner_; }

  // %name: type, with any attributes and location.
  Argument parse_argument();

  // { ops, return }. Without `arguments`, a block label may declare them.
  Region parse_region(std::span<const Argument> arguments);

  // Of the region that ended last.
  Location return_location() const { return return_location_; }

  Use parse_use();
  std::vector<Use> parse_parenthesized_uses();

  // The values of `uses`, which must have the types that the text declares at `location`.
  std::vector<ValueId> resolve(std::span<const Use> uses, std::span<const Type> types, const Location& location) const;

  // Gives the op its operands and results. `location` is that of the signature.
  std::vector<Value> connect(Op& op, std::span<const Use> uses, const Signature& signature, const Location& location);

  ValueId add_value(TensorType type);

 private:
  // %name, or %name:count.
  struct Definition {
    Location location;
    std::string_view name;
    int64_t count = 1;
    std::vector<Value> values;
  };

  bool parse_return(Region& region);
  Op parse_op();
  std::vector<Definition> parse_result_names();
  std::vector<Value> parse_generic_op(const OpSpec& spec, Op& op);
  Value add_values(const Type& type, std::vector<ValueId>& ids);
  void name_results(std::vector<Value> results, std::span<Definition> names);
  void define(Definition definition);

  Scanner& scanner_;
  Origins& origins_;
  Function& function_;
  std::unordered_map<std::string_view, Definition> visible_;
  std::vector<std::string_view> definition_order_;
  Location return_location_;
  int depth_ = 0;
};

}  // namespace steppe::stablehlo
