#include "support/program_draft.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "reference/scalar.h"
#include "support/random_types.h"

namespace steppe::test {
namespace {

std::string random_literal(Dice& dice, ElementType type) {
  using reference::Scalar;
  if (is_float(type)) {
    if (dice.percent(25)) return dice.pick({"0.0", "1.0", "1.0", "-1.0", "2.0", "0.5", "-0.0"});
    return fmt::format("{:.2f}", static_cast<double>(dice.between(-250, 250)) / 100);
  }
  if (dice.percent(10)) {
    return to_text(type, dice.pick({reference::lowest_integer(type), reference::highest_integer(type)}));
  }
  return to_text(type, Scalar::integer(type, dice.percent(25) ? dice.bits() : dice.between(-2, 9)));
}

std::string nested_literal(Dice& dice, ElementType type, std::span<const int64_t> shape) {
  if (shape.empty()) return random_literal(dice, type);
  std::vector<std::string> rows(shape[0]);
  for (std::string& row : rows) row = nested_literal(dice, type, shape.subspan(1));
  return fmt::format("[{}]", fmt::join(rows, ", "));
}

}  // namespace

void ProgramDraft::offer(const Value& value) { offered_.push_back(value); }

Value ProgramDraft::take() {
  Value value = dice_.percent(65) ? offered_.back() : dice_.pick(offered_);
  taken_.insert(value.name);
  return value;
}

Value ProgramDraft::operand(const TensorType& type) {
  // The latest value is usually the op's other operand, and x - x tests little.
  Values fitting;
  for (size_t i = 0; i < offered_.size(); ++i) {
    if (offered_[i].shape() == type.shape && (i + 1 < offered_.size() || dice_.percent(10))) {
      fitting.push_back(offered_[i]);
    }
  }
  if (fitting.empty() || dice_.percent(50)) return fresh_operand(type);
  const Value value = dice_.pick(fitting);
  taken_.insert(value.name);
  return convert(value, type.element);
}

Value ProgramDraft::fresh_operand(const TensorType& type) {
  const int64_t rank = std::ssize(type.shape);
  const int64_t roll = dice_.between(0, 99);
  if (roll < 15) return random_constant(type);
  if (roll < 35 && rank > 0) return broadcast_operand(type);
  if (roll < 40 && rank > 0 && type.element != ElementType::kBool) {
    return text_.op("iota", {}, type, fmt::format("iota_dimension = {} : i64", dice_.between(0, rank - 1)));
  }
  if (roll < 50 && rank > 1) {
    const std::vector<int64_t> order = dice_.permutation(rank);
    return text_.op("transpose", {fresh_operand({type.element, scatter(type.shape, order)})}, type,
                    array_attribute("permutation", order));
  }
  if (roll < 56) return convert(text_.argument({random_element_type(dice_), type.shape}), type.element);
  return text_.argument(type);
}

Value ProgramDraft::broadcast_operand(const TensorType& type) {
  Shape shape;
  std::vector<int64_t> dimensions;
  for (int64_t d = 0; d < std::ssize(type.shape); ++d) {
    if (dice_.percent(50)) continue;
    dimensions.push_back(d);
    shape.push_back(dice_.percent(20) ? 1 : type.shape[d]);
  }
  return text_.op("broadcast_in_dim", {operand({type.element, shape})}, type,
                  array_attribute("broadcast_dimensions", dimensions));
}

Value ProgramDraft::splat(const TensorType& type, std::string_view literal) {
  if (type.shape.empty() || dice_.percent(50)) return text_.constant(type, literal);
  return text_.op("broadcast_in_dim", {text_.constant({type.element, {}}, literal)}, type,
                  array_attribute("broadcast_dimensions", {}));
}

Value ProgramDraft::random_constant(const TensorType& type) {
  constexpr int64_t kLongestLiteral = 200;
  if (type.element_count() == 0) return text_.constant(type, "");
  if (type.element_count() > kLongestLiteral || dice_.percent(30)) {
    return splat(type, random_literal(dice_, type.element));
  }
  return text_.constant(type, nested_literal(dice_, type.element, type.shape));
}

Value ProgramDraft::convert(const Value& value, ElementType element) {
  return value.element() == element ? value : text_.op("convert", {value}, {element, value.shape()});
}

std::string ProgramDraft::region(const std::vector<TensorType>& arguments, const RegionWriter& write) {
  const size_t outside = offered_.size();
  std::string text = text_.region(arguments, [&](const Values& formals) {
    offered_.insert(offered_.end(), formals.begin(), formals.end());
    return write(formals);
  });
  offered_.resize(outside);
  return text;
}

std::string ProgramDraft::add_function(const ProgramDraft& callee, const Values& results) {
  std::string name = fmt::format("callee{}", function_count_++);
  functions_ += callee.text_.as_function(name, results);
  return name;
}

Values ProgramDraft::choose_results() {
  Values results;
  for (const Value& value : offered_) {
    const bool needed = &value == &offered_.back() || (!taken_.contains(value.name) && dice_.percent(90));
    if (needed || dice_.percent(8)) results.push_back(value);
  }
  if (dice_.percent(8)) results.push_back(dice_.pick(results));
  if (dice_.percent(8)) results.push_back(offered_.front());
  if (dice_.percent(8)) results.push_back(random_constant(dice_.pick(offered_).type));
  return results;
}

std::string ProgramDraft::finish() {
  const Values results = choose_results();
  return text_.as_function("main", results) + functions_;
}

}  // namespace steppe::test
