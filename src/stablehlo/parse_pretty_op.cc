#include "stablehlo/parse_pretty_op.h"

#include <optional>

#include "stablehlo/parse_attribute.h"
#include "stablehlo/parse_type.h"
#include "stablehlo/spelling.h"

namespace steppe::stablehlo {
namespace {

class PrettyOpParser {
 public:
  PrettyOpParser(BodyParser& body, const OpSpec& spec, Op& op)
      : body_(body), scanner_(body.scanner()), spec_(spec), op_(op), attributes_(scanner_, spec, op) {}

  std::vector<BodyParser::Value> run() && {
    parse();
    return std::move(results_);
  }

 private:
  void parse() {
    switch (spec_.syntax) {
      case Syntax::kBarrier: parse_barrier(); return;
      case Syntax::kConstant: parse_constant(); return;
      case Syntax::kReduce: parse_reduce(); return;
      case Syntax::kWhile: parse_while(); return;
      case Syntax::kPlain:
      case Syntax::kComplex:
      case Syntax::kTuple:
      case Syntax::kSelect: parse_operands_and_keywords(); break;
      case Syntax::kCall: parse_call(); break;
      case Syntax::kCompare: parse_compare(); break;
      case Syntax::kComposite: parse_composite(); break;
      case Syntax::kConvolution: parse_convolution(); break;
      case Syntax::kCustomCall: parse_custom_call(); break;
      case Syntax::kDotGeneral: parse_dot_general(); break;
      case Syntax::kReducePrecision: parse_reduce_precision(); break;
      case Syntax::kSharding: parse_sharding(); break;
      case Syntax::kSlice: parse_slice(); break;
      case Syntax::kTopK: parse_top_k(); break;
      case Syntax::kTupleElement: parse_tuple_element(); break;
    }
    parse_attributes_and_types();
  }

  void parse_operand() { uses_.push_back(body_.parse_use()); }

  void parse_two_operands() {
    parse_operand();
    scanner_.expect(",");
    parse_operand();
  }

  void expect_assignment(std::string_view keyword) {
    scanner_.expect_word(keyword);
    scanner_.expect("=");
  }

  void parse_operands_and_keywords() {
    if (scanner_.at(":") || scanner_.at("{")) return;
    if (scanner_.at("(")) {  // as in MHLO
      uses_ = body_.parse_parenthesized_uses();
      return;
    }
    do {
      if (scanner_.at("%")) {
        parse_operand();
      } else {
        attributes_.parse_keyword();
      }
    } while (scanner_.accept(","));
  }

  // The short forms leave out the types that equal another.
  Signature parse_signature() {
    if (scanner_.at("(")) return parse_function_type(scanner_);
    const std::vector<Type> types = parse_types(scanner_);
    if (scanner_.accept("->")) {
      if (!scanner_.accept("(")) return {types, {parse_type(scanner_)}};
      Signature signature = {types, parse_types(scanner_)};
      scanner_.expect(")");
      return signature;
    }
    if (spec_.syntax == Syntax::kBarrier) return {types, types};
    if (spec_.syntax == Syntax::kSelect && types.size() == 2) return {{types[0], types[1], types[1]}, {types[1]}};
    if (types.size() > 1) scanner_.fail_expected("'->' and the result's type");
    if (spec_.syntax == Syntax::kTuple) return {types[0].elements, types};
    Type operand = {types[0].tensor};
    if (spec_.syntax == Syntax::kComplex) operand.tensor.element = part_type(operand.tensor.element);
    return {std::vector(uses_.size(), operand), types};
  }

  Signature parse_attributes_and_types() {
    attributes_.parse_optional_dictionary();
    scanner_.expect(":");
    const Location location = scanner_.location();
    Signature signature = parse_signature();
    results_ = body_.connect(op_, uses_, signature, location);
    return signature;
  }

  // %a, %b : A, B
  void parse_barrier() {
    attributes_.parse_optional_dictionary();
    if (scanner_.accept("(")) {
      scanner_.expect(")");
      return;
    }
    parse_operands_and_keywords();
    parse_attributes_and_types();
  }

  // @callee(%a, %b)
  void parse_call() {
    attributes_.set("callee", scanner_.symbol());
    uses_ = body_.parse_parenthesized_uses();
  }

  // @target(%a, %b)
  void parse_custom_call() {
    attributes_.set("call_target_name", scanner_.symbol());
    uses_ = body_.parse_parenthesized_uses();
  }

  // %a <@mesh, [{}]>
  void parse_sharding() {
    parse_operand();
    if (!scanner_.at("<")) scanner_.fail_expected("a sharding such as <@mesh, []>");
    scanner_.skip_item();
  }

  // (%a, k = 3)
  void parse_top_k() {
    scanner_.expect("(");
    parse_operands_and_keywords();
    scanner_.expect(")");
  }

  // %a[0]
  void parse_tuple_element() {
    parse_operand();
    scanner_.expect("[");
    attributes_.set("index", scanner_.integer());
    scanner_.expect("]");
  }

  // (%i = %a, %j = %b) : A, B attributes {...} cond {...} do {...}
  void parse_while() {
    std::vector<BodyParser::Argument> arguments;
    scanner_.list("(", ")", [&] {
      arguments.push_back({.location = scanner_.location(), .name = scanner_.sigil_name('%')});
      scanner_.expect("=");
      parse_operand();
    });
    if (!arguments.empty()) scanner_.expect(":");
    const Location location = scanner_.location();
    const std::vector<Type> types = arguments.empty() ? std::vector<Type>() : parse_types(scanner_);
    results_ = body_.connect(op_, uses_, {types, types}, location);
    for (size_t i = 0; i < types.size(); ++i) arguments[i].type = types[i];
    if (scanner_.accept_word("attributes")) attributes_.parse_optional_dictionary();
    for (const std::string_view keyword : {"cond", "do"}) {
      scanner_.expect_word(keyword);
      op_.regions.push_back(body_.parse_region(arguments));
    }
  }

  // LT, %a, %b, FLOAT
  void parse_compare() {
    attributes_.set("comparison_direction", std::string(scanner_.word("a comparison direction such as LT")));
    scanner_.expect(",");
    parse_two_operands();
    if (scanner_.accept(",")) attributes_.parse_value("compare_type");
  }

  // "name" %a, %b
  void parse_composite() {
    attributes_.set("name", symbol_name(scanner_.string()));
    parse_operands_and_keywords();
  }

  // dense<1.0> : A
  void parse_constant() {
    attributes_.parse_optional_dictionary();
    attributes_.parse_value("value");
    results_ = body_.connect(op_, {}, {.outputs = {Type{op_.literal("value").type}}}, op_.location);
  }

  // (%a, %b) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {stride = [2]}
  void parse_convolution() {
    uses_ = body_.parse_parenthesized_uses();
    expect_assignment("dim_numbers");
    attributes_.parse_value("dimension_numbers");
    scanner_.expect(",");
    expect_assignment("window");
    scanner_.list("{", "}", [&] { attributes_.parse_keyword(); });
  }

  // %a, %b, batching_dims = [0] x [0], contracting_dims = [2] x [1], precision = [HIGH, HIGH]
  void parse_dot_general() {
    parse_two_operands();
    while (scanner_.accept(",")) {
      const bool batching = scanner_.accept_word("batching_dims");
      if (batching || scanner_.accept_word("contracting_dims")) {
        scanner_.expect("=");
        attributes_.parse_value(batching ? "lhs_batching_dimensions" : "lhs_contracting_dimensions");
        scanner_.expect("x");
        attributes_.parse_value(batching ? "rhs_batching_dimensions" : "rhs_contracting_dimensions");
      } else if (spec_.find_keyword(scanner_.peek_word()) != nullptr) {
        attributes_.parse_keyword();
      } else {
        scanner_.fail_expected("batching_dims, contracting_dims, precision or algorithm");
      }
    }
  }

  // %a, format = e5m10
  void parse_reduce_precision() {
    parse_operand();
    scanner_.expect(",");
    expect_assignment("format");
    scanner_.expect("e");
    attributes_.set("exponent_bits", scanner_.integer());
    scanner_.expect("m");
    attributes_.set("mantissa_bits", scanner_.integer());
  }

  // %a [1:3, 0:8:2]
  void parse_slice() {
    parse_operand();
    std::vector<int64_t> starts;
    std::vector<int64_t> limits;
    std::vector<int64_t> strides;
    scanner_.list("[", "]", [&] {
      starts.push_back(scanner_.integer());
      scanner_.expect(":");
      limits.push_back(scanner_.integer());
      strides.push_back(scanner_.accept(":") ? scanner_.integer() : 1);
    });
    attributes_.set("start_indices", std::move(starts));
    attributes_.set("limit_indices", std::move(limits));
    attributes_.set("strides", std::move(strides));
  }

  // (%a init: %x), (%b init: %y) across dimensions = [0] : types reducer(...) (...) {...}
  // (%a init: %x) applies stablehlo.add across dimensions = [0] : types
  void parse_reduce() {
    std::vector<BodyParser::Use> initial_values;
    do {
      scanner_.expect("(");
      parse_operand();
      scanner_.expect_word("init");
      scanner_.expect(":");
      initial_values.push_back(body_.parse_use());
      scanner_.expect(")");
    } while (scanner_.accept(","));
    uses_.insert(uses_.end(), initial_values.begin(), initial_values.end());

    std::optional<Op> applied;
    if (scanner_.accept_word("applies")) {
      const Location location = scanner_.location();
      applied = Op{.name = std::string(supported_op(location, scanner_.word("an op")).name), .location = location};
    }
    scanner_.expect_word("across");
    expect_assignment("dimensions");
    attributes_.parse_value("dimensions");
    const Signature signature = parse_attributes_and_types();
    op_.regions.push_back(applied ? region_applying(std::move(*applied), signature) : parse_reducer());
  }

  Region region_applying(Op applied, const Signature& signature) {
    if (signature.inputs.size() != 2 || signature.outputs.size() != 1) {
      throw SourceError(applied.location, "'applies' got {} and {}, expected one of each",
                        counted(signature.inputs.size() / 2, "input"), counted(signature.outputs.size(), "result"));
    }
    const TensorType scalar{signature.outputs[0].tensor.element, {}};
    Region region{.arguments = {body_.add_value(scalar), body_.add_value(scalar)},
                  .results = {body_.add_value(scalar)}};
    applied.operands = region.arguments;
    applied.results = region.results;
    region.ops.push_back(std::move(applied));
    return region;
  }

  // The text pairs the two arguments of each input, while the region takes all first ones and then all second ones.
  Region parse_reducer() {
    scanner_.expect_word("reducer");
    std::vector<BodyParser::Argument> arguments;
    std::vector<BodyParser::Argument> second_arguments;
    while (scanner_.accept("(")) {
      arguments.push_back(body_.parse_argument());
      scanner_.expect(",");
      second_arguments.push_back(body_.parse_argument());
      scanner_.expect(")");
    }
    arguments.insert(arguments.end(), second_arguments.begin(), second_arguments.end());
    return body_.parse_region(arguments);
  }

  BodyParser& body_;
  Scanner& scanner_;
  const OpSpec& spec_;
  Op& op_;
  AttributeParser attributes_;
  std::vector<BodyParser::Use> uses_;
  std::vector<BodyParser::Value> results_;
};

}  // namespace

std::vector<BodyParser::Value> parse_pretty_op(BodyParser& body, const OpSpec& spec, Op& op) {
  return PrettyOpParser(body, spec, op).run();
}

}  // namespace steppe::stablehlo
