#include "stablehlo/parse_body.h"

#include <algorithm>

#include "stablehlo/module_limits.h"
#include "stablehlo/parse_attribute.h"
#include "stablehlo/parse_pretty_op.h"
#include "stablehlo/spelling.h"

namespace steppe::stablehlo {
namespace {

constexpr std::string_view kOlderDialect = "mhlo.";

// StableHLO began as a copy of MHLO, whose further functions are CHLO's.
const OpSpec* find_older_op(std::string_view name) {
  if (name == "copy") return find_op("convert");
  if (name == "topk") return find_op("chlo.top_k");
  const OpSpec* spec = find_qualified_op("stablehlo." + std::string(name));
  return spec != nullptr ? spec : find_op("chlo." + std::string(name));
}

// Once the types are flattened, the tuple ops pass their operands on.
void check_tuples(Op& op, const Signature& signature) {
  const auto& [inputs, outputs] = signature;
  const auto expect_result = [&](const Type& expected) {
    if (outputs.size() == 1 && outputs[0] == expected) return;
    throw SourceError(op.location, "{}: expected one result of type {}", qualified_name(op.name), spell(expected));
  };
  if (op.name == "tuple") {
    expect_result({.is_tuple = true, .elements = inputs});
  } else if (op.name == "get_tuple_element") {
    const int64_t index = op.integer("index");
    if (inputs.size() != 1 || index < 0 || index >= std::ssize(inputs[0].elements)) {
      throw SourceError(op.location, "stablehlo.get_tuple_element: expected one tuple with an element {}", index);
    }
    expect_result(inputs[0].elements[index]);
    size_t before = 0;
    for (int64_t i = 0; i < index; ++i) before += inputs[0].elements[i].flattened().size();
    op.operands.erase(op.operands.begin(), op.operands.begin() + static_cast<std::ptrdiff_t>(before));
    op.operands.resize(op.results.size());
  } else if (std::ranges::any_of(inputs, &Type::is_tuple) || std::ranges::any_of(outputs, &Type::is_tuple)) {
    if (find_op(op.name)->results == kVariadic) return;
    throw SourceError(op.location, "{}: got a tuple, expected tensors", qualified_name(op.name));
  }
}

}  // namespace

std::optional<int> parse_donation(Scanner& scanner) {
  std::optional<int> donation;
  scanner.list("{", "}", [&] {
    const std::string_view name = scanner.word_or_string("an attribute's name");
    if (!scanner.accept("=")) return;
    Scanner value = scanner;
    scanner.skip_value();
    if (name == "tf.aliasing_output") {
      donation = static_cast<int>(std::clamp<int64_t>(value.integer(), kAnyResult, kMaxInlinedSize));
    } else if (name == "jax.buffer_donor" && value.accept_word("true") && !donation) {
      donation = kAnyResult;
    }
  });
  return donation;
}

const OpSpec& supported_op(const Location& location, std::string_view name) {
  const OpSpec* spec = name.starts_with(kOlderDialect) ? find_older_op(name.substr(kOlderDialect.size()))
                                                       : find_qualified_op(name == "call" ? "func.call" : name);
  if (spec == nullptr) throw SourceError(location, "unsupported op {}", printable(name));
  return *spec;
}

BodyParser::Argument BodyParser::parse_argument() {
  Argument argument{.location = scanner_.location(), .name = scanner_.sigil_name('%')};
  scanner_.expect(":");
  argument.type = parse_type(scanner_);
  if (scanner_.at("{")) argument.donation = parse_donation(scanner_);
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
    define({.location = argument.location,
            .name = argument.name,
            .values = {add_values(argument.type, region.arguments)}});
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
  return {location, name, &definition.values[index]};
}

std::vector<BodyParser::Use> BodyParser::parse_parenthesized_uses() {
  std::vector<Use> uses;
  scanner_.list("(", ")", [&] { uses.push_back(parse_use()); });
  return uses;
}

std::vector<ValueId> BodyParser::resolve(std::span<const Use> uses, std::span<const Type> types,
                                         const Location& location) const {
  if (uses.size() != types.size()) {
    throw SourceError(location, "got {}, expected one for each of {}", counted(types.size(), "operand type"),
                      counted(uses.size(), "operand"));
  }
  std::vector<ValueId> values;
  for (size_t i = 0; i < uses.size(); ++i) {
    const auto& [actual, first] = *uses[i].value;
    if (actual != types[i]) {
      throw SourceError(uses[i].location, "{} has type {}, expected {} as declared here", printable(uses[i].name),
                        spell(actual), spell(types[i]));
    }
    const size_t count = actual.is_tuple ? actual.flattened().size() : 1;
    for (size_t k = 0; k < count; ++k) values.push_back(first + static_cast<ValueId>(k));
  }
  return values;
}

std::vector<BodyParser::Value> BodyParser::connect(Op& op, std::span<const Use> uses, const Signature& signature,
                                                   const Location& location) {
  op.operands = resolve(uses, signature.inputs, location);
  std::vector<Value> results;
  results.reserve(signature.outputs.size());
  for (const Type& type : signature.outputs) results.push_back(add_values(type, op.results));
  check_tuples(op, signature);
  return results;
}

BodyParser::Value BodyParser::add_values(const Type& type, std::vector<ValueId>& ids) {
  const auto first = static_cast<ValueId>(function_.value_types.size());
  for (TensorType& tensor : type.flattened()) ids.push_back(add_value(std::move(tensor)));
  return {type, first};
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
  if (name != "return" && name != "func.return" && name != "stablehlo.return" && name != "mhlo.return") return false;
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
  std::vector<Value> results = generic ? parse_generic_op(spec, op) : parse_pretty_op(*this, spec, op);
  origins_.parse(scanner_, op.location);
  if (!names.empty()) name_results(std::move(results), names);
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
std::vector<BodyParser::Value> BodyParser::parse_generic_op(const OpSpec& spec, Op& op) {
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
  return connect(op, uses, parse_function_type(scanner_), location);
}

void BodyParser::name_results(std::vector<Value> results, std::span<Definition> names) {
  size_t total = 0;
  for (const Definition& definition : names) total += definition.count;
  if (total != results.size()) {
    throw SourceError(names[0].location, "got names for {}, expected {} as in the op's type", counted(total, "result"),
                      results.size());
  }
  size_t position = 0;
  for (Definition& definition : names) {
    for (int64_t i = 0; i < definition.count; ++i) definition.values.push_back(std::move(results[position++]));
    define(std::move(definition));
  }
}

void BodyParser::define(Definition definition) {
  const std::string_view name = definition.name;
  if (const auto found = visible_.find(name); found != visible_.end()) {
    const Location& first = found->second.location;
    throw SourceError(definition.location, "value {} is already defined at {}:{}", printable(name), first.line,
                      first.column);
  }
  visible_.emplace(name, std::move(definition));
  definition_order_.push_back(name);
}

}  // namespace steppe::stablehlo
