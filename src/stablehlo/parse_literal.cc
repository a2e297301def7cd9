#include "stablehlo/parse_literal.h"

#include <algorithm>
#include <charconv>
#include <limits>
#include <optional>
#include <span>

#include "base/arithmetic.h"
#include "stablehlo/decimal.h"
#include "stablehlo/parse_type.h"
#include "stablehlo/spelling.h"

namespace steppe::stablehlo {
namespace {

using Bytes = std::vector<std::byte>;

std::optional<uint64_t> to_unsigned(std::string_view digits, int base) {
  uint64_t value = 0;
  const char* first = std::to_address(digits.begin());
  const char* last = std::to_address(digits.end());
  const auto [end, error] = std::from_chars(first, last, value, base);
  if (error != std::errc() || end != last) return std::nullopt;
  return value;
}

// A hexadecimal number without a sign gives the element's bits.
uint64_t parse_element_bits(Scanner& scanner, ElementType type) {
  if (type == ElementType::kBool) {
    if (scanner.accept_word("true")) return 1;
    if (scanner.accept_word("false")) return 0;
  }
  const Location location = scanner.location();
  const std::string_view text = scanner.number();
  const bool negative = text.starts_with('-');
  const std::string_view digits = text.substr(negative ? 1 : 0);
  const bool hexadecimal = digits.starts_with("0x");
  if (is_float(type) && !hexadecimal) return round_decimal(text, type);

  const int width = bit_width(type);
  const uint64_t all_bits = std::numeric_limits<uint64_t>::max() >> (64 - width);
  const uint64_t highest = is_signed_integer(type) && !hexadecimal ? all_bits / 2 : all_bits;
  const uint64_t negated_lowest = is_signed_integer(type) ? (all_bits / 2) + 1 : 0;
  const std::optional<uint64_t> magnitude = hexadecimal ? to_unsigned(digits.substr(2), 16) : to_unsigned(digits, 10);
  if (is_float(type) && (negative || !magnitude || *magnitude > all_bits)) {
    throw SourceError(location, "expected the {} bits of an element of {}, got {}", width, short_name(type),
                      printable(text));
  }
  if (!magnitude || *magnitude > (negative ? negated_lowest : highest)) {
    throw SourceError(location, "expected an integer from {} to {} for {}, got {}",
                      static_cast<int64_t>(0 - negated_lowest), highest, short_name(type), printable(text));
  }
  return (negative ? 0 - *magnitude : *magnitude) & all_bits;
}

// A complex one is (real, imaginary).
void parse_element(Scanner& scanner, ElementType type, Bytes& bytes) {
  if (is_complex(type)) {
    for (const std::string_view before : {"(", ","}) {
      scanner.expect(before);
      parse_element(scanner, part_type(type), bytes);
    }
    scanner.expect(")");
    return;
  }
  const uint64_t bits = parse_element_bits(scanner, type);
  for (int i = 0; i < size_of(type); ++i) bytes.push_back(static_cast<std::byte>(bits >> (8 * i)));
}

void parse_nested(Scanner& scanner, ElementType type, std::span<const int64_t> shape, Bytes& bytes) {
  if (shape.empty()) {
    parse_element(scanner, type, bytes);
    return;
  }
  const Location location = scanner.location();
  size_t count = 0;
  scanner.list("[", "]", [&] {
    parse_nested(scanner, type, shape.subspan(1), bytes);
    ++count;
  });
  if (std::cmp_not_equal(count, shape[0])) {
    throw SourceError(location, "the list has {}, expected {}", counted(count, "element"), shape[0]);
  }
}

Bytes decode_hex(const Location& location, std::string_view text) {
  if (!text.starts_with("0x") || text.size() % 2 != 0) {
    throw SourceError(location, R"(expected "0x" and pairs of hexadecimal digits, got "{}")", printable(text));
  }
  Bytes bytes;
  bytes.reserve(text.size() / 2);
  for (size_t i = 2; i < text.size(); i += 2) {
    const std::optional<uint64_t> byte = to_unsigned(text.substr(i, 2), 16);
    if (!byte) throw SourceError(location, "expected hexadecimal digits, got '{}'", printable(text.substr(i, 2)));
    bytes.push_back(static_cast<std::byte>(*byte));
  }
  return bytes;
}

Bytes unpack_bits(const Bytes& packed, int64_t count) {
  Bytes bytes(count);
  for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = (packed[i / 8] >> (i % 8)) & std::byte{1};
  return bytes;
}

// Holds all elements or one. Older printers pack eight booleans into a byte.
Bytes parse_hex_string(Scanner& scanner, const TensorType& type) {
  const Location location = scanner.location();
  Bytes bytes = decode_hex(location, scanner.string());
  const int64_t size = std::ssize(bytes);
  const int64_t count = type.element_count();
  if (type.element == ElementType::kBool) {
    if (size != count && size == ceil_div(count, 8)) return unpack_bits(bytes, count);
    for (std::byte& byte : bytes) {
      if (byte == std::byte{0xFF}) byte = std::byte{1};
      if (byte > std::byte{1}) {
        throw SourceError(location, "expected 00, 01 or FF for a boolean, got {:02X}", std::to_integer<int>(byte));
      }
    }
  } else if (const int width = bit_width(type.element); width < 8) {
    for (std::byte& byte : bytes) byte &= std::byte{0xFF} >> (8 - width);
  }
  if (size != type.byte_size() && size != size_of(type.element)) {
    throw SourceError(location, "the string has {}, expected {} for {}", counted(bytes.size(), "byte"),
                      type.byte_size(), spell(type));
  }
  return bytes;
}

Bytes parse_elements(Scanner& scanner, const TensorType& type) {
  if (scanner.at("\"")) return parse_hex_string(scanner, type);
  Bytes bytes;
  if (scanner.at(">") && type.element_count() == 0) return bytes;
  parse_nested(scanner, type.element, scanner.at("[") ? type.shape : std::span<const int64_t>(), bytes);
  return bytes;
}

[[noreturn]] void fail_elided(const Location& location, std::string_view how) {
  throw SourceError(location,
                    "the constant's data is elided ({}), expected dense<...>: export the program with "
                    "jax.jit(f).lower(...).as_text(), or print it without a limit on large elements",
                    how);
}

// Calls `value` with each key of a dictionary. It reads the value and gives true, or gives false.
template <typename Value>
void parse_entries(Scanner& scanner, std::string_view open, std::string_view close, const Value& value) {
  scanner.list(open, close, [&] {
    const std::string_view key = scanner.word_or_string("a key");
    scanner.expect(":");
    if (!value(key)) scanner.skip_item();
  });
}

// The first bytes give an alignment.
Bytes parse_blob(Scanner& scanner) {
  constexpr int64_t kHeaderBytes = 4;
  const Location location = scanner.location();
  Bytes bytes = decode_hex(location, scanner.string());
  if (std::ssize(bytes) < kHeaderBytes) throw SourceError(location, "the resource lacks its 4 bytes of alignment");
  bytes.erase(bytes.begin(), bytes.begin() + kHeaderBytes);
  return bytes;
}

Literal parse_resource_literal(Scanner& scanner) {
  const Location location = scanner.location();
  scanner.expect_word("dense_resource");
  scanner.expect("<");
  const std::string_view name = scanner.word_or_string("the name of a resource");
  if (scanner.resources == nullptr || !scanner.resources->contains(name)) fail_elided(location, "dense_resource");
  scanner.expect(">");
  scanner.expect(":");
  Literal literal{.type = parse_tensor_type(scanner), .bytes = scanner.resources->at(name)};
  const Bytes& bytes = *literal.bytes;
  if (std::ssize(bytes) != literal.type.byte_size()) {
    throw SourceError(location, "the resource {} has {}, expected {} for {}", quote(name),
                      counted(bytes.size(), "byte"), literal.type.byte_size(), spell(literal.type));
  }
  if (const int width = bit_width(literal.type.element); width < 8) {
    if (std::ranges::any_of(bytes, [&](std::byte byte) { return (byte >> width) != std::byte{0}; })) {
      throw SourceError(location, "the resource {} has a byte that is no element of {}", quote(name),
                        short_name(literal.type.element));
    }
  }
  literal.splat = literal.type.element_count() == 1;
  return literal;
}

}  // namespace

Resources parse_resources(Scanner scanner) {
  Resources resources;
  const auto blob = [&](std::string_view name) {
    resources[name] = std::make_shared<const Bytes>(parse_blob(scanner));
    return true;
  };
  const auto dialect = [&](std::string_view name) {
    if (name == "builtin") parse_entries(scanner, "{", "}", blob);
    return name == "builtin";
  };
  const auto section = [&](std::string_view name) {
    if (name == "dialect_resources") parse_entries(scanner, "{", "}", dialect);
    return name == "dialect_resources";
  };
  while (!scanner.at_end() && !scanner.at("{-#")) scanner.skip_item();
  if (!scanner.at_end()) parse_entries(scanner, "{-#", "#-}", section);
  return resources;
}

Literal parse_literal(Scanner& scanner) {
  if (scanner.peek_word() == "dense_resource") return parse_resource_literal(scanner);
  if (scanner.peek_word() == "opaque") fail_elided(scanner.location(), "opaque");
  if (scanner.at("dense<...>") || scanner.at(R"(dense<"...">)")) fail_elided(scanner.location(), "as dots");
  if (!scanner.accept_word("dense")) scanner.fail_expected("a constant such as dense<1.0>");

  // The type comes last, and says how to read the elements.
  Scanner elements = scanner;
  elements.expect("<");
  scanner.skip_item();
  scanner.expect(":");
  Literal literal{.type = parse_tensor_type(scanner)};
  Bytes bytes = parse_elements(elements, literal.type);
  elements.expect(">");
  literal.splat = std::ssize(bytes) == size_of(literal.type.element);
  literal.bytes = std::make_shared<const Bytes>(std::move(bytes));
  return literal;
}

Literal parse_scalar(Scanner& scanner) {
  Scanner element = scanner;
  scanner.number();
  const ElementType type = scanner.accept(":") ? parse_element_type(scanner) : ElementType::kFloat64;
  Bytes bytes;
  parse_element(element, type, bytes);
  return {{type, {}}, true, std::make_shared<const Bytes>(std::move(bytes))};
}

}  // namespace steppe::stablehlo
