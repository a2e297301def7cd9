#include "stablehlo/origins.h"

#include <optional>

#include "stablehlo/module_limits.h"
#include "stablehlo/spelling.h"

namespace steppe::stablehlo {
namespace {

std::string after_last(std::string_view separator, std::string_view text) {
  const size_t found = text.rfind(separator);
  return printable(found == std::string_view::npos ? text : text.substr(found + separator.size()));
}

// Gives a bookmark inside the parentheses.
std::optional<Scanner> parse_clause(Scanner& scanner) {
  if (scanner.peek_word() != "loc") return std::nullopt;
  Scanner contents = scanner;
  scanner.skip_location();
  contents.expect_word("loc");
  contents.expect("(");
  return contents;
}

}  // namespace

void Origins::parse(Scanner& scanner, const Location& place) {
  if (const auto contents = parse_clause(scanner)) clauses_.emplace(std::pair(place.line, place.column), *contents);
}

void Origins::parse_alias(Scanner& scanner, std::string_view alias) {
  if (const auto contents = parse_clause(scanner)) aliases_.emplace(alias, Alias{.contents = *contents});
}

void Origins::fill_in(Module& module) {
  if (clauses_.empty()) return;
  for (Function& function : module.functions) {
    fill_in(function.location);
    fill_in(function.body);
  }
}

void Origins::fill_in(Location& place) {
  const auto found = clauses_.find({place.line, place.column});
  if (found != clauses_.end()) place.origin = innermost(found->second, 0).text;
}

void Origins::fill_in(Region& region) {
  for (Op& op : region.ops) {
    fill_in(op.location);
    for (Region& inner : op.regions) fill_in(inner);
  }
}

// Of a fused location the first counts. Each alias is read once.
Origins::Frame Origins::innermost(Scanner scanner, int depth) {
  if (depth > kMaxNesting) return {};
  if (scanner.at("\"")) return named_or_file(scanner, depth);
  if (scanner.accept_word("callsite")) return scanner.accept("(") ? call_site(scanner, depth + 1) : Frame();
  if (scanner.accept_word("fused")) {
    if (scanner.at("<")) scanner.skip_item();
    return scanner.accept("[") ? innermost(scanner, depth + 1) : Frame();
  }
  if (!scanner.at("#")) return {};
  const auto found = aliases_.find(scanner.sigil_name('#'));
  if (found == aliases_.end()) return {};
  Alias& alias = found->second;
  if (!std::exchange(alias.visited, true)) alias.frame = innermost(alias.contents, depth + 1);
  return alias.frame;
}

// callee at caller
Origins::Frame Origins::call_site(Scanner scanner, int depth) {
  Frame callee = innermost(scanner, depth);
  if (callee.text != nullptr && !callee.is_installed) return callee;
  while (!scanner.accept_word("at")) {
    if (scanner.at(")")) return callee;
    scanner.skip_item();
  }
  Frame caller = innermost(scanner, depth);
  return callee.text == nullptr || (caller.text != nullptr && !caller.is_installed) ? caller : callee;
}

// "file":line:column, or "name"(location). The name nearest to a file is its function, and the others are scopes.
Origins::Frame Origins::named_or_file(Scanner scanner, int depth) {
  const std::string_view name = scanner.string();
  if (scanner.accept(":")) {
    if (!scanner.at_digit()) return {};
    return {shared(fmt::format("{}:{}", after_last("/", name), scanner.integer())),
            name.find("/site-packages/") != std::string_view::npos ||
                name.find("/dist-packages/") != std::string_view::npos};
  }
  if (!scanner.accept("(")) return {};
  Frame frame = innermost(scanner, depth + 1);
  if (frame.text == nullptr || frame.has_function) return frame;
  return {shared(fmt::format("{} ({})", *frame.text, after_last("<locals>.", name))), frame.is_installed, true};
}

std::shared_ptr<const std::string> Origins::shared(const std::string& text) {
  auto& entry = texts_[text];
  if (entry == nullptr) entry = std::make_shared<const std::string>(text);
  return entry;
}

}  // namespace steppe::stablehlo
