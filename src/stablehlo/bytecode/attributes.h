#pragma once

#include <optional>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "stablehlo/bytecode/container.h"
#include "stablehlo/bytecode/types.h"
#include "stablehlo/op_list.h"
#include "stablehlo/op_table.h"

namespace steppe::stablehlo::bytecode {

// Decodes attributes, which are given by their index in the container. Each throws if it finds another kind.
class AttributeReader {
 public:
  using Dictionary = std::vector<std::pair<std::string_view, size_t>>;

  AttributeReader(Container& container, TypeReader& types) : container_(container), types_(types) {}

  // Gives `op` the attribute as the text parser would, unless the op table ignores it or it is marked as unset.
  void add_to(Op& op, const OpSpec& spec, std::string_view name, size_t index);

  int64_t integer(size_t index);
  std::string_view string(size_t index);
  TypeId type(size_t index);
  std::vector<size_t> array(size_t index);
  Dictionary dictionary(size_t index);

 private:
  Entry open(size_t index, std::uint64_t code, std::string_view expected);
  void add_entries(Op& op, const OpSpec& spec, std::string_view name, size_t index);
  std::optional<Attribute> plain_value(size_t index);
  Literal scalar(size_t index);
  bool is_unset(size_t index);
  std::string name(size_t index);
  std::vector<int64_t> integers(size_t index, bool pairs);
  const Literal& literal(size_t index);
  std::string accuracy_mode(size_t index);

  Container& container_;
  TypeReader& types_;
  std::unordered_map<size_t, Literal> literals_;  // so that ops share one copy
};

}  // namespace steppe::stablehlo::bytecode
