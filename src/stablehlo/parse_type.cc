#include "stablehlo/parse_type.h"

#include <algorithm>
#include <array>

#include "stablehlo/module_limits.h"
#include "stablehlo/spelling.h"

namespace steppe::stablehlo {
namespace {

constexpr std::array kElementTypes = {
    ElementType::kBool,     ElementType::kInt8,    ElementType::kInt16,   ElementType::kInt32,  ElementType::kInt64,
    ElementType::kUInt8,    ElementType::kUInt16,  ElementType::kUInt32,  ElementType::kUInt64, ElementType::kFloat16,
    ElementType::kBFloat16, ElementType::kFloat32, ElementType::kFloat64,
};

ElementType parse_element_type(Scanner& scanner) {
  const Location location = scanner.location();
  const std::string_view name = scanner.at("!") ? scanner.sigil_name('!') : scanner.word("a size or an element type");
  for (const ElementType type : kElementTypes) {
    if (short_name(type) == name) return type;
  }
  std::string supported;
  for (const ElementType type : kElementTypes) supported += fmt::format(" {}", short_name(type));
  throw SourceError(location, "unsupported element type {}, expected one of{}", printable(name), supported);
}

void check_size(Location location, const TensorType& type) {
  int64_t bytes = size_of(type.element);
  for (const int64_t extent : type.shape) {
    if (extent > kMaxSize / bytes) {
      throw SourceError(location, "{} is too large, expected at most {} bytes", spell(type), kMaxSize);
    }
    bytes *= std::max<int64_t>(extent, 1);
  }
}

std::vector<TensorType> parse_parenthesized_types(Scanner& scanner) {
  std::vector<TensorType> types;
  scanner.list("(", ")", [&] { types.push_back(parse_type(scanner)); });
  return types;
}

}  // namespace

TensorType parse_type(Scanner& scanner) {
  const Location location = scanner.location();
  if (scanner.at("!") || scanner.peek_word() == "tuple") {
    const std::string_view name = scanner.at("!") ? scanner.sigil_name('!') : "tuple";
    throw SourceError(location, "unsupported type {}, expected a tensor", printable(name));
  }
  if (!scanner.accept_word("tensor")) scanner.fail_expected("a type such as tensor<2x3xf32>");
  scanner.expect("<");
  TensorType type;
  while (scanner.at_digit()) {
    if (type.shape.size() == kMaxRank) throw SourceError(location, "too many axes, expected at most {}", kMaxRank);
    type.shape.push_back(scanner.integer());
    scanner.expect("x");
  }
  if (scanner.at("?") || scanner.at("*")) {
    throw SourceError(scanner.location(), "unsupported dynamic shape, expected a fixed size for each axis");
  }
  type.element = parse_element_type(scanner);
  if (scanner.at(",")) throw SourceError(scanner.location(), "unsupported tensor encoding, expected '>'");
  scanner.expect(">");
  check_size(location, type);
  return type;
}

std::vector<TensorType> parse_types(Scanner& scanner) {
  std::vector<TensorType> types;
  do {
    types.push_back(parse_type(scanner));
  } while (scanner.accept(","));
  return types;
}

Signature parse_function_type(Scanner& scanner) {
  Signature signature;
  signature.inputs = parse_parenthesized_types(scanner);
  scanner.expect("->");
  signature.outputs = scanner.at("(") ? parse_parenthesized_types(scanner) : std::vector{parse_type(scanner)};
  return signature;
}

}  // namespace steppe::stablehlo
