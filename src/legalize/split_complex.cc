#include <map>
#include <set>
#include <string_view>
#include <utility>

#include "legalize/complex_math.h"
#include "legalize/passes.h"
#include "legalize/rewriter.h"

namespace steppe::legalize {
namespace {

using Operands = std::vector<Complex>;

Values listed(Complex z) { return {z.re, z.im}; }

// The real parts decide, unless they are equal.
Value compare(const std::string& direction, Complex a, Complex b) {
  const Value of_real = compare(direction, a.re, b.re);
  const Value of_imaginary = compare(direction, a.im, b.im);
  if (direction == "EQ") return of_real & of_imaginary;
  if (direction == "NE") return of_real | of_imaginary;
  return select(equal(a.re, b.re), of_imaginary, of_real);
}

Complex maximum(Complex a, Complex b) { return select(compare("GT", a, b), a, b); }
Complex minimum(Complex a, Complex b) { return select(compare("LT", a, b), a, b); }

using Formula = Complex (*)(const Operands&);

template <Complex (*Function)(Complex)>
Complex of_one(const Operands& z) {
  return Function(z[0]);
}

const std::map<std::string_view, Formula>& formulas() {
  static const std::map<std::string_view, Formula> kFormulas = {
      {"add", [](const Operands& z) { return z[0] + z[1]; }},
      {"atan2", [](const Operands& z) { return atan2(z[0], z[1]); }},
      {"cbrt", of_one<cbrt>},
      {"clamp", [](const Operands& z) { return minimum(maximum(z[1], z[0]), z[2]); }},
      {"cosine", of_one<cos>},
      {"divide", [](const Operands& z) { return z[0] / z[1]; }},
      {"exponential", of_one<exp>},
      {"exponential_minus_one", of_one<expm1>},
      {"log", of_one<log>},
      {"log_plus_one", of_one<log1p>},
      {"logistic", of_one<logistic>},
      {"maximum", [](const Operands& z) { return maximum(z[0], z[1]); }},
      {"minimum", [](const Operands& z) { return minimum(z[0], z[1]); }},
      {"multiply", [](const Operands& z) { return z[0] * z[1]; }},
      {"negate", [](const Operands& z) { return -z[0]; }},
      {"power", [](const Operands& z) { return power(z[0], z[1]); }},
      {"rsqrt", of_one<rsqrt>},
      {"sign", of_one<sign>},
      {"sine", of_one<sin>},
      {"sqrt", of_one<sqrt>},
      {"subtract", [](const Operands& z) { return z[0] - z[1]; }},
      {"tan", of_one<tan>},
      {"tanh", of_one<tanh>},
      {"chlo.acos", of_one<acos>},
      {"chlo.acosh", of_one<acosh>},
      {"chlo.asin", of_one<asin>},
      {"chlo.asinh", of_one<asinh>},
      {"chlo.atan", of_one<atan>},
      {"chlo.atanh", of_one<atanh>},
      {"chlo.conj", [](const Operands& z) { return Complex{z[0].re, -z[0].im}; }},
      {"chlo.cosh", of_one<cosh>},
      {"chlo.sinh", of_one<sinh>},
      {"chlo.square", of_one<square>},
      {"chlo.tan", of_one<tan>},
  };
  return kFormulas;
}

// These take any number of values, so both parts go through one op.
bool is_variadic(const Op& op) {
  return op.is_control_flow() || op.name == "reduce" || op.name == "reduce_window" || op.name == "scatter" ||
         op.name == "optimization_barrier";
}

class ComplexSplitter final : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  Types part_types(const TensorType& type) const override {
    return Types(is_complex(type.element) ? 2 : 1, {part_type(type.element), type.shape});
  }

  Values to_parts(Value whole) override {
    if (!is_complex(whole.element())) return {whole};
    Values parts = unstack(reinterpret(whole, storage_type(whole.type())));
    wholes_.emplace(std::pair(parts[0].id, parts[1].id), whole);
    return parts;
  }

  Value to_whole(const Values& parts, const TensorType& type) override {
    if (!is_complex(type.element)) return parts[0];
    const auto unchanged = wholes_.find({parts[0].id, parts[1].id});
    return unchanged != wholes_.end() ? unchanged->second : reinterpret(stack(parts), type);
  }

  Values rewrite(const Op& op) override {
    if (!touches(op, is_complex) || is_variadic(op) || is_routine(op)) return copy(op);
    if (moves_elements(op)) return {move_part(op, 0), move_part(op, 1)};
    const std::string& name = op.name;
    if (name == "sort") return sort(op);
    if (name == "map") return map(op);
    if (name == "complex" || name == "identity") return parts_of(op.operands);

    const TensorType& type = type_of(op.results[0]);
    const ElementType part = part_type(type.element);
    if (name == "constant") return constant(op.literal("value"));
    if (name == "iota") return {builder().iota({part, type.shape}, op.integer("iota_dimension")), zero(part)};
    if (name == "dot_general" || name == "convolution") return contract(op);
    if (name == "convert" && !is_complex(type.element)) return {convert(parts_of(op.operands[0])[0], part)};
    if (name == "convert") return listed(operand_as(op, 0, part));

    Operands z;
    for (const stablehlo::ValueId operand : op.operands) z.push_back({parts_of(operand)[0], parts_of(operand).back()});
    if (name == "real") return {z[0].re};
    if (name == "imag") return {z[0].im};
    if (name == "abs") return {abs(z[0])};
    if (name == "compare") return {compare(op.text("comparison_direction"), z[0], z[1])};
    const auto formula = formulas().find(name);
    if (formula == formulas().end()) throw SourceError(op.location, "{} is not defined for complex numbers", name);
    return listed(formula->second(z));
  }

  Value zero(ElementType type) { return builder().number(type, 0); }

  Complex operand_as(const Op& op, size_t index, ElementType part) {
    const Values& parts = parts_of(op.operands[index]);
    return {convert(parts[0], part), parts.size() == 2 ? convert(parts[1], part) : zero(part)};
  }

  Values constant(const stablehlo::Literal& literal) {
    const TensorType stored = storage_type(literal.type);
    if (std::ssize(*literal.bytes) != size_of(literal.type.element)) {
      return to_parts(reinterpret(builder().constant({.type = stored, .bytes = literal.bytes}), literal.type));
    }
    const auto part = [&](int index) {
      const auto start = literal.bytes->begin() + (index * size_of(stored.element));
      auto bytes = std::make_shared<const std::vector<std::byte>>(start, start + size_of(stored.element));
      return builder().constant({{stored.element, literal.type.shape}, true, std::move(bytes)});
    };
    return {part(0), part(1)};
  }

  Value move_part(const Op& op, size_t part) {
    Values operands;
    for (const stablehlo::ValueId operand : op.operands) {
      operands.push_back(parts_of(operand)[is_complex(type_of(operand).element) ? part : 0]);
    }
    return builder().add(op.name, part_types_of(op.results)[part], operands, op.attributes);
  }

  // The parts keep their own types, which the real contractions may mix.
  Values contract(const Op& op) {
    const TensorType& result = type_of(op.results[0]);
    const auto product = [&](Value a, Value b) {
      return builder().add(op.name, {part_type(result.element), result.shape}, {a, b}, op.attributes);
    };
    const Values& a = parts_of(op.operands[0]);
    const Values& b = parts_of(op.operands[1]);
    const Value real = product(a[0], b[0]);
    if (a.size() == 2 && b.size() == 2) return {real - product(a[1], b[1]), product(a[0], b[1]) + product(a[1], b[0])};
    return {real, a.size() == b.size() ? zero(real.element()) : product(a.back(), b.back())};
  }

  // A comparator takes two elements of each operand in turn, and each part is now an operand.
  Values sort(const Op& op) {
    stablehlo::Region comparator = copy(op.regions[0]);
    size_t first = 0;
    for (const stablehlo::ValueId operand : op.operands) {
      if (is_complex(type_of(operand).element)) {
        std::swap(comparator.arguments[first + 1], comparator.arguments[first + 2]);
      }
      first += 2 * parts_of(operand).size();
    }
    return builder().add(op.name, part_types_of(op.results), parts_of(op.operands), op.attributes, {comparator});
  }

  // A map has one result.
  Values map(const Op& op) {
    // Copying the region of a map inside another would double the work at each level.
    if (type_of(op.results[0]).shape.empty()) return splice(op.regions[0], parts_of(op.operands));
    Values results;
    for (const TensorType& type : part_types_of(op.results)) {
      stablehlo::Region region = copy(op.regions[0]);
      region.results = {region.results[results.size()]};
      results.push_back(builder().add(op.name, {type}, parts_of(op.operands), op.attributes, {region})[0]);
    }
    return results;
  }

  // What each pair of parts was split from.
  std::map<std::pair<stablehlo::ValueId, stablehlo::ValueId>, Value> wholes_;
};

}  // namespace

stablehlo::Function split_complex(const stablehlo::Function& main) { return ComplexSplitter(main).run(); }

}  // namespace steppe::legalize
