#pragma once

#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "stablehlo/op_list.h"
#include "stablehlo/op_table.h"
#include "stablehlo/scanner.h"

namespace steppe::stablehlo {

// Throws for an unsupported op. `name` is as in the source.
const OpSpec& supported_op(Location location, std::string_view name);

// Reads the regions and ops of one function, and resolves the names of its values.
class BodyParser {
 public:
  struct Argument {
    Location location;
    std::string_view name;
    TensorType type;
  };

  struct Use {
    Location location;
    std::string_view name;
    ValueId value;
  };

  BodyParser(Scanner& scanner, Function& function) : scanner_(scanner), function_(function) {}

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
  std::vector<ValueId> resolve(std::span<const Use> uses, std::span<const TensorType> types, Location location) const;

  ValueId add_value(TensorType type);

 private:
  // %name, or %name:count.
  struct Definition {
    Location location;
    std::string_view name;
    int64_t count = 1;
    ValueId first = 0;
  };

  bool parse_return(Region& region);
  Op parse_op();
  std::vector<Definition> parse_result_names();
  void parse_generic_op(const OpSpec& spec, Op& op);
  void name_results(const Op& op, std::span<Definition> names);
  void define(const Definition& definition);

  Scanner& scanner_;
  Function& function_;
  std::unordered_map<std::string_view, Definition> visible_;
  std::vector<std::string_view> definition_order_;
  Location return_location_;
  int depth_ = 0;
};

}  // namespace steppe::stablehlo
