#include "stablehlo/parse_body.h"

#include "stablehlo/module_limits.h"
#include "stablehlo/parse_attribute.h"
#include "stablehlo/parse_pretty_op.h"
#include "stablehlo/parse_type.h"
#include "stablehlo/spelling.h"

namespace steppe::stablehlo {

const OpSpec& supported_op(Location location, std::string_view name) {
  const OpSpec* spec = find_qualified_op(name == "call" ? "func.call" : name);
  if (spec == nullptr) throw SourceError(location, "unsupported op {}", printable(name));
  return *spec;
}

BodyParser::Argument BodyParser::parse_argument() {
  Argument argument{.location = scanner_.location(), .name = scanner_.sigil_name('%')};
  scanner_.expect(":");
  argument.type = parse_type(scanner_);
  if (scanner_.at("{")) scanner_.skip_item();
  scanner_.skip_location();
  return argument;
}

Region BodyParser::parse_region(std::span<const Argument> arguments) {
  if (++depth_ > kMaxNesting) {
    throw SourceError(scanner_.location(), "regions nest too deeply, expected at most {} levels", kMaxNesting);
  }
  const size_t outer_definitions = definition_order_.size();
  Region region;
  const auto declare = [&](const Argument& argument) {
    region.arguments.push_back(add_value(argument.type));
    define({.location = argument.location, .name = argument.name, .first = region.arguments.back()});
  };
  for (const Argument& argument : arguments) declare(argument);
  scanner_.expect("{");
  if (arguments.empty() && scanner_.at("^")) {
    scanner_.sigil_name('^');
    if (scanner_.at("(")) scanner_.list("(", ")", [&] { declare(parse_argument()); });
    scanner_.expect(":");
  }
  while (!parse_return(region)) region.ops.push_back(parse_op());
  if (!scanner_.accept("}")) scanner_.fail_expected("'}' after the return");

  for (; definition_order_.size() > outer_definitions; definition_order_.pop_back()) {
    visible_.erase(definition_order_.back());
  }
  --depth_;
  return region;
}

BodyParser::Use BodyParser::parse_use() {
  const Location location = scanner_.location();
  const std::string_view name = scanner_.sigil_name('%');
  const auto found = visible_.find(name);
  if (found == visible_.end()) throw SourceError(location, "value {} is not defined", printable(name));
  const Definition& definition = found->second;
  const int64_t index = scanner_.accept("#") ? scanner_.integer() : 0;
  if (index < 0 || index >= definition.count) {
    throw SourceError(location, "{} has no result #{}, expected 0 to {}", printable(name), index, definition.count - 1);
  }
  return {location, name, definition.first + static_cast<ValueId>(index)};
}

std::vector<BodyParser::Use> BodyParser::parse_parenthesized_uses() {
  std::vector<Use> uses;
  scanner_.list("(", ")", [&] { uses.push_back(parse_use()); });
  return uses;
}

std::vector<ValueId> BodyParser::resolve(std::span<const Use> uses, std::span<const TensorType> types,
                                         Location location) const {
  if (uses.size() != types.size()) {
    throw SourceError(location, "got {}, expected one for each of {}", counted(types.size(), "operand type"),
                      counted(uses.size(), "operand"));
  }
  std::vector<ValueId> values;
  for (size_t i = 0; i < uses.size(); ++i) {
    const TensorType& actual = function_.value_types[uses[i].value];
    if (actual != types[i]) {
      throw SourceError(uses[i].location, "{} has type {}, expected {} as declared here", printable(uses[i].name),
                        spell(actual), spell(types[i]));
    }
    values.push_back(uses[i].value);
  }
  return values;
}

ValueId BodyParser::add_value(TensorType type) {
  // This keeps the number within an int. The verifier applies the limit to calls too.
  if (std::ssize(function_.value_types) == kMaxInlinedSize) {
    throw SourceError(scanner_.location(), "the function is too large, expected at most {} values", kMaxInlinedSize);
  }
  function_.value_types.push_back(std::move(type));
  return static_cast<ValueId>(function_.value_types.size() - 1);
}

bool BodyParser::parse_return(Region& region) {
  if (scanner_.at("%")) return false;
  Scanner after_name = scanner_;
  const std::string_view name = after_name.word_or_string("an op or a return");
  if (name != "return" && name != "func.return" && name != "stablehlo.return") return false;
  const bool generic = scanner_.at("\"");
  return_location_ = scanner_.location();
  scanner_ = after_name;

  std::vector<Use> uses;
  Signature signature;
  if (generic) {
    uses = parse_parenthesized_uses();
    if (scanner_.at("{")) scanner_.skip_item();
    scanner_.expect(":");
    signature = parse_function_type(scanner_);
  } else {
    if (scanner_.at("{")) scanner_.skip_item();
    if (scanner_.at("%")) {
      do {
        uses.push_back(parse_use());
      } while (scanner_.accept(","));
      if (scanner_.at("{")) scanner_.skip_item();
      scanner_.expect(":");
      signature.inputs = parse_types(scanner_);
    }
  }
  if (!signature.outputs.empty()) {
    throw SourceError(return_location_, "the return has {}, expected none",
                      counted(signature.outputs.size(), "result"));
  }
  region.results = resolve(uses, signature.inputs, return_location_);
  scanner_.skip_location();
  return true;
}

Op BodyParser::parse_op() {
  std::vector<Definition> names = parse_result_names();
  Op op{.location = scanner_.location()};
  const bool generic = scanner_.at("\"");
  const OpSpec& spec = supported_op(op.location, scanner_.word_or_string("an op"));
  op.name = spec.name;
  if (generic) {
    parse_generic_op(spec, op);
  } else {
    parse_pretty_op(*this, spec, op);
  }
  scanner_.skip_location();
  if (!names.empty()) name_results(op, names);
  return op;
}

std::vector<BodyParser::Definition> BodyParser::parse_result_names() {
  std::vector<Definition> names;
  if (!scanner_.at("%")) return names;
  do {
    Definition definition{.location = scanner_.location(), .name = scanner_.sigil_name('%')};
    if (scanner_.accept(":")) definition.count = scanner_.integer();
    if (definition.count < 1 || definition.count > kMaxInlinedSize) {
      throw SourceError(definition.location, "got {} results, expected 1 to {}", definition.count, kMaxInlinedSize);
    }
    names.push_back(definition);
  } while (scanner_.accept(","));
  scanner_.expect("=");
  return names;
}

// (operands) <{properties}> (regions) {attributes} : type
void BodyParser::parse_generic_op(const OpSpec& spec, Op& op) {
  AttributeParser attributes(scanner_, spec, op);
  const std::vector<Use> uses = parse_parenthesized_uses();
  if (scanner_.accept("<")) {
    attributes.parse_optional_dictionary();
    scanner_.expect(">");
  }
  if (scanner_.at("(")) scanner_.list("(", ")", [&] { op.regions.push_back(parse_region({})); });
  attributes.parse_optional_dictionary();
  scanner_.expect(":");
  const Location location = scanner_.location();
  Signature signature = parse_function_type(scanner_);
  op.operands = resolve(uses, signature.inputs, location);
  for (TensorType& type : signature.outputs) op.results.push_back(add_value(std::move(type)));
}

void BodyParser::name_results(const Op& op, std::span<Definition> names) {
  size_t total = 0;
  for (const Definition& definition : names) total += definition.count;
  if (total != op.results.size()) {
    throw SourceError(names[0].location, "got names for {}, expected {} as in the op's type", counted(total, "result"),
                      op.results.size());
  }
  size_t position = 0;
  for (Definition& definition : names) {
    definition.first = op.results[position];
    position += definition.count;
    define(definition);
  }
}

void BodyParser::define(const Definition& definition) {
  const auto [entry, is_new] = visible_.emplace(definition.name, definition);
  if (!is_new) {
    const Location first = entry->second.location;
    throw SourceError(definition.location, "value {} is already defined at {}:{}", printable(definition.name),
                      first.line, first.column);
  }
  definition_order_.push_back(definition.name);
}

}  // namespace steppe::stablehlo
