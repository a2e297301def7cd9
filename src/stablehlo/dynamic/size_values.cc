#include "stablehlo/dynamic/size_values.h"

#include <algorithm>

#include "stablehlo/module_limits.h"
#include "stablehlo/op_checker.h"

namespace steppe::stablehlo {
namespace {

using index::Expr;

constexpr int64_t kMostElements = 2 * kMaxRank;
constexpr int kMostDepth = 1000;

bool is_few_integers(const TensorType& type) {
  return (is_integer(type.element) || type.element == ElementType::kBool) && type.element_count() <= kMostElements;
}

}  // namespace

void SizeValues::note(const Op& op) {
  if (op.results.size() != 1 || !op.regions.empty() || function_.varying_shapes.contains(op.results[0])) return;
  if (is_few_integers(function_.value_types[op.results[0]])) definitions_.emplace(op.results[0], op);
}

const Op* SizeValues::definition_of(ValueId value) const {
  const auto found = definitions_.find(value);
  return found == definitions_.end() ? nullptr : &found->second;
}

std::optional<SizeValues::Elements> SizeValues::of(ValueId value, int depth) {
  if (const auto found = known_.find(value); found != known_.end()) return found->second;
  const Op* op = definition_of(value);
  if (op == nullptr || depth > kMostDepth) return std::nullopt;
  std::optional<Elements> elements = evaluate(*op, depth + 1);
  const int64_t count = function_.value_types[value].element_count();
  if (elements && elements->size() == 1) elements->resize(count, Expr(elements->front()));
  if (elements && std::ssize(*elements) != count) elements.reset();
  return known_[value] = elements;
}

std::optional<SizeValues::Elements> SizeValues::evaluate(const Op& op, int depth) {
  if (op.name == "constant") {
    if (op.varying_attributes.contains("value")) return op.sizes("value");
    const Literal& literal = op.literal("value");
    if (!is_few_integers(literal.type)) return std::nullopt;
    const std::vector<int64_t> integers = integers_of(literal);
    return Elements(integers.begin(), integers.end());
  }
  if (op.name == "reshape" || op.name == "broadcast_in_dim" || op.name == "concatenate" || op.name == "slice")
    return move(op, depth);
  std::vector<Elements> operands;
  for (ValueId operand : op.operands) {
    std::optional<Elements> elements = of(operand, depth);
    if (!elements || elements->empty()) return std::nullopt;
    // What one scalar decides is not asked of the others: floor division would ask for its remainder.
    if (operands.empty() && elements->size() == 1 && function_.value_types[operand].element == ElementType::kBool) {
      const bool holds = elements->front() != 0;
      if (op.name == "select") return of(op.operands.at(holds ? 1 : 2), depth);
      if (op.name == (holds ? "or" : "and")) return elements;
    }
    operands.push_back(*std::move(elements));
  }
  Elements results;
  for (int64_t i = 0; i < function_.value_types[op.results[0]].element_count(); ++i) {
    Elements x;
    for (const Elements& operand : operands) x.push_back(operand.at(operand.size() == 1 ? 0 : i));
    const std::optional<Expr> result = x.empty() ? std::nullopt : apply(op, x);
    if (!result) return std::nullopt;
    results.push_back(*result);
  }
  return results;
}

// Only such moves as keep the elements in their order.
std::optional<SizeValues::Elements> SizeValues::move(const Op& op, int depth) {
  Elements all;
  for (ValueId operand : op.operands) {
    const std::optional<Elements> elements = of(operand, depth);
    if (!elements) return std::nullopt;
    all.insert(all.end(), elements->begin(), elements->end());
  }
  const std::vector<int64_t>& shape = function_.value_types[op.results[0]].shape;
  if (op.name == "concatenate")
    return op.integer("dimension") == 0 || shape.at(0) == 1 ? std::optional(all) : std::nullopt;
  if (op.name == "broadcast_in_dim")
    return std::ranges::is_sorted(op.integers("broadcast_dimensions")) ? std::optional(all) : std::nullopt;
  if (op.name == "reshape") return all;
  if (shape.size() != 1 || op.integers("strides").at(0) != 1) return std::nullopt;
  Elements part;
  for (int64_t i = 0; i < shape[0]; ++i)
    part.push_back(all.at(static_cast<uint64_t>(op.integers("start_indices").at(0)) + i));
  return part;
}

// Towards zero.
std::optional<Expr> SizeValues::divide(const Expr& dividend, const Expr& divisor) {
  if (!assumptions_.is_not_negative(divisor - 1)) return std::nullopt;
  if (auto exact = exact_quotient(dividend, divisor)) return exact;
  if (!divisor.is_constant() && compare("LT", dividend, divisor) && compare("LT", -dividend, divisor)) return 0;
  const int64_t by = assumptions_.fix(divisor, "it divides by a size");
  return assumptions_.is_not_negative(dividend) ? quotient(dividend, by) : -quotient(-dividend, by);
}

bool SizeValues::compare(const std::string& direction, const Expr& left, const Expr& right) {
  if (direction == "EQ" || direction == "NE") return assumptions_.are_equal(left, right) == (direction == "EQ");
  const Expr margin = direction.starts_with('G') ? left - right : right - left;
  return assumptions_.is_not_negative(margin - int{direction.ends_with('T')});
}

std::optional<Expr> SizeValues::apply(const Op& op, const Elements& x) {
  const std::string& name = op.name;
  const auto larger = [&](const Expr& a, const Expr& b) { return compare("GE", a, b) ? a : b; };
  const auto smaller = [&](const Expr& a, const Expr& b) { return compare("LE", a, b) ? a : b; };
  const bool is_bool = function_.value_types[op.results[0]].element == ElementType::kBool;
  if (name == "compare") return int{compare(op.text("comparison_direction"), x[0], x.at(1))};
  if (name == "select") return x[0] != 0 ? x.at(1) : x.at(2);
  if (name == "convert") return is_bool ? Expr(int{compare("NE", x[0], 0)}) : x[0];
  if (is_bool) {
    if (name == "not") return int{x[0] == 0};
    if (name == "and" || name == "or")
      return (name == "and" ? x[0] != 0 && x.at(1) != 0 : x[0] != 0 || x.at(1) != 0) ? 1 : 0;
    return std::nullopt;
  }
  if (name == "add") return x[0] + x.at(1);
  if (name == "subtract") return x[0] - x.at(1);
  if (name == "multiply") return x[0] * x.at(1);
  if (name == "negate") return -x[0];
  if (name == "abs") return larger(x[0], -x[0]);
  if (name == "sign") return compare("GT", x[0], 0) ? 1 : compare("LT", x[0], 0) ? -1 : 0;
  if (name == "maximum") return larger(x[0], x.at(1));
  if (name == "minimum") return smaller(x[0], x.at(1));
  if (name == "clamp") return smaller(larger(x.at(1), x[0]), x.at(2));
  if (name != "divide" && name != "remainder") return std::nullopt;
  std::optional<Expr> times = divide(x[0], x.at(1));
  if (!times || name == "divide") return times;
  const bool is_plain = x[1].is_constant() && assumptions_.is_not_negative(x[0]);
  return is_plain ? remainder(x[0], x[1].offset()) : x[0] - *times * x[1];
}

}  // namespace steppe::stablehlo
