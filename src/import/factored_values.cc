#include "import/factored_values.h"

#include <algorithm>

#include "import/scalar_ops.h"

namespace steppe::import {
namespace {

using ir::Expr;
using ir::TensorId;
using ops::Factors;
using Dimensions = std::vector<int64_t>;

Factors unfactored(const std::vector<Expr>& sizes) {
  Factors factors;
  for (const Expr& size : sizes) factors.push_back({size});
  return factors;
}

ir::Type type_with(ElementType element, const Factors& factors) {
  std::vector<Expr> sizes;
  for (const std::vector<Expr>& own : factors) sizes.insert(sizes.end(), own.begin(), own.end());
  return ir::Type::of(element, sizes);
}

// Makes an attribute that lists a value's dimensions list those of its tensor.
void expand(stablehlo::Op& op, const std::string& attribute, const Factors& factors) {
  Dimensions starts{0};
  for (const std::vector<Expr>& own : factors) starts.push_back(starts.back() + std::ssize(own));
  Dimensions expanded;
  for (int64_t dimension : op.integers(attribute)) {
    for (int64_t i = starts[dimension]; i < starts[dimension + 1]; ++i) expanded.push_back(i);
  }
  op.attributes[attribute] = expanded;
}

Factors without(const Factors& factors, const Dimensions& first, const Dimensions& second = {}) {
  Factors rest;
  for (int64_t i = 0; i < std::ssize(factors); ++i) {
    if (std::ranges::count(first, i) + std::ranges::count(second, i) == 0) rest.push_back(factors[i]);
  }
  return rest;
}

}  // namespace

Factors FactoredValues::factors_of(const ir::Graph& graph, TensorId tensor) const {
  const auto found = factored_.find(tensor);
  return found == factored_.end() ? unfactored(graph.type_of(tensor).sizes()) : found->second;
}

void FactoredValues::note(TensorId result, const Factors& factors) {
  if (std::ranges::any_of(factors, [](const auto& own) { return own.size() > 1; })) factored_.emplace(result, factors);
}

TensorId FactoredValues::conform(const ops::Builder& builder, TensorId tensor, const Factors& factors) const {
  if (factors_of(builder.graph, tensor) == factors) return tensor;
  return ops::reshape(builder, type_with(builder.graph.type_of(tensor).element, factors), tensor);
}

TensorId FactoredValues::whole(const ops::Builder& builder, TensorId tensor) const {
  if (!factored_.contains(tensor)) return tensor;
  Factors merged;
  for (const std::vector<Expr>& own : factored_.at(tensor)) merged.push_back({index::product(own)});
  return conform(builder, tensor, merged);
}

// All take the factors of the first that has any.
Factors FactoredValues::adapt_elementwise(const ops::Builder& builder, std::span<TensorId> operands) const {
  const auto first = std::ranges::find_if(operands, [&](TensorId tensor) { return factored_.contains(tensor); });
  const Factors factors = factored_.at(*first);
  for (TensorId& operand : operands) {
    if (!builder.shape_of(operand).empty()) operand = conform(builder, operand, factors);
  }
  return factors;
}

Factors FactoredValues::adapt_dot(const ops::Builder& builder, TypedOp& typed) const {
  stablehlo::Op& op = typed.op;
  Factors left = factors_of(builder.graph, typed.operands[0]);
  Factors right = factors_of(builder.graph, typed.operands[1]);
  for (const std::string kind : {"_batching_dimensions", "_contracting_dimensions"}) {
    for (size_t i = 0; i < op.integers("lhs" + kind).size(); ++i) {
      std::vector<Expr>& one = left[op.integers("lhs" + kind)[i]];
      std::vector<Expr>& other = right[op.integers("rhs" + kind)[i]];
      (one.size() < other.size() ? one : other) = one.size() < other.size() ? other : one;
    }
  }
  Factors result;
  for (int64_t dimension : op.integers("lhs_batching_dimensions")) result.push_back(left[dimension]);
  size_t position = 0;
  for (const auto& [side, factors] : {std::pair(std::string("lhs"), left), {"rhs", right}}) {
    const std::string batching = side + "_batching_dimensions";
    const std::string contracting = side + "_contracting_dimensions";
    std::ranges::copy(without(factors, op.integers(batching), op.integers(contracting)), std::back_inserter(result));
    expand(op, batching, factors);
    expand(op, contracting, factors);
    typed.operands[position] = conform(builder, typed.operands[position], factors);
    ++position;
  }
  return result;
}

std::optional<Factors> FactoredValues::adapt_views(const ops::Builder& builder, TypedOp& typed) const {
  stablehlo::Op& op = typed.op;
  const Factors given = factors_of(builder.graph, typed.operands[0]);
  Factors result = unfactored(typed.results[0].sizes());
  if (op.name == "transpose") {
    for (size_t i = 0; i < result.size(); ++i) result[i] = given[op.integers("permutation")[i]];
    expand(op, "permutation", given);
    return result;
  }
  if (op.name != "broadcast_in_dim") return std::nullopt;
  for (size_t i = 0; i < given.size(); ++i) {
    if (given[i].size() > 1) result[op.integers("broadcast_dimensions")[i]] = given[i];
  }
  expand(op, "broadcast_dimensions", result);
  return result;
}

Factors FactoredValues::adapt(const ops::Builder& builder, TypedOp& typed) const {
  auto& [op, operands, results] = typed;
  std::optional<Factors> factors;
  if (op.name == "reshape") {
    const std::vector<Expr> from = builder.graph.type_of(operands[0]).sizes();
    const std::vector<Expr> to = results[0].sizes();
    factors = ops::factors_for_view(from, to);
  } else if (std::ranges::none_of(operands, [&](TensorId tensor) { return factored_.contains(tensor); })) {
    return {};
  } else if (op.name == "dot_general") {
    factors = adapt_dot(builder, typed);
  } else if (op.name == "reduce") {
    const Factors inputs = adapt_elementwise(builder, operands);
    factors = without(inputs, op.integers("dimensions"));
    expand(op, "dimensions", inputs);
  } else if (results.size() == 1 && scalar_function(op, results[0].element)) {
    factors = adapt_elementwise(builder, operands);
  } else if (results.size() == 1) {
    factors = adapt_views(builder, typed);
  }
  if (!factors) {
    for (TensorId& operand : operands) operand = whole(builder, operand);
    return {};
  }
  for (ir::Type& result : results) result = type_with(result.element, *factors);
  return *factors;
}

}  // namespace steppe::import
