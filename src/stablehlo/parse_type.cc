#include "stablehlo/parse_type.h"

#include <algorithm>

#include "stablehlo/module_limits.h"
#include "stablehlo/spelling.h"

namespace steppe::stablehlo {
namespace {

void check_size(const Location& location, const TensorType& type) {
  int64_t bytes = size_of(type.element);
  for (const int64_t extent : type.shape) {
    if (extent > kMaxSize / bytes) {
      throw SourceError(location, "{} is too large, expected at most {} bytes", spell(type), kMaxSize);
    }
    bytes *= std::max<int64_t>(extent, 1);
  }
}

std::vector<Type> parse_parenthesized_types(Scanner& scanner) {
  std::vector<Type> types;
  scanner.list("(", ")", [&] { types.push_back(parse_type(scanner)); });
  return types;
}

TensorType parse_tensor(Scanner& scanner, bool may_be_dynamic) {
  const Location location = scanner.location();
  if (!scanner.accept_word("tensor")) scanner.fail_expected("a type such as tensor<2x3xf32>");
  scanner.expect("<");
  TensorType type;
  while (scanner.at_digit() || (may_be_dynamic && scanner.at("?"))) {
    if (type.shape.size() == kMaxRank) throw SourceError(location, "too many axes, expected at most {}", kMaxRank);
    type.shape.push_back(scanner.accept("?") ? kDynamicSize : scanner.integer());
    scanner.expect("x");
  }
  if (scanner.at("?")) throw SourceError(scanner.location(), "a constant has a dynamic size, expected a fixed one");
  if (scanner.at("*")) throw SourceError(scanner.location(), "unsupported tensor of unknown rank");
  type.element = parse_element_type(scanner);
  if (scanner.at(",")) throw SourceError(scanner.location(), "unsupported tensor encoding, expected '>'");
  scanner.expect(">");
  check_size(location, type);
  return type;
}

Type parse_nested_type(Scanner& scanner, int depth) {
  const Location location = scanner.location();
  if (scanner.at("!")) {
    const std::string_view name = scanner.sigil_name('!');
    if (name == "!stablehlo.token" || name == "!mhlo.token") return {{ElementType::kBool, {0}}};
    throw SourceError(location, "unsupported type {}, expected a tensor, a tuple or a token", printable(name));
  }
  if (!scanner.accept_word("tuple")) return {parse_tensor(scanner, true)};
  if (depth == kMaxNesting) {
    throw SourceError(location, "tuples nest too deeply, expected at most {} levels", kMaxNesting);
  }
  Type tuple{.is_tuple = true};
  scanner.list("<", ">", [&] { tuple.elements.push_back(parse_nested_type(scanner, depth + 1)); });
  return tuple;
}

}  // namespace

std::vector<TensorType> Type::flattened() const {
  if (!is_tuple) return {tensor};
  std::vector<TensorType> tensors;
  for (const Type& element : elements) {
    for (TensorType& inner : element.flattened()) tensors.push_back(std::move(inner));
  }
  return tensors;
}

std::string spell(const Type& type) {
  if (!type.is_tuple) return spell(type.tensor);
  std::string elements;
  for (const Type& element : type.elements) elements += (elements.empty() ? "" : ", ") + spell(element);
  return fmt::format("tuple<{}>", printable(elements));
}

ElementType parse_element_type(Scanner& scanner) {
  const Location location = scanner.location();
  std::string name(scanner.at("!") ? scanner.sigil_name('!') : scanner.word("a size or an element type"));
  if (name == "index") return ElementType::kInt64;
  if (name == "complex") {
    scanner.expect("<");
    name += fmt::format("<{}>", scanner.word("f32 or f64"));
    scanner.expect(">");
  }
  if (const auto type = element_type_named(name)) return *type;
  std::string supported;
  for (int i = 0; i < kElementTypeCount; ++i) supported += fmt::format(" {}", short_name(static_cast<ElementType>(i)));
  throw SourceError(location, "unsupported element type {}, expected one of{}", printable(name), supported);
}

TensorType parse_tensor_type(Scanner& scanner) { return parse_tensor(scanner, false); }

Type parse_type(Scanner& scanner) { return parse_nested_type(scanner, 0); }

std::vector<Type> parse_types(Scanner& scanner) {
  std::vector<Type> types;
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
