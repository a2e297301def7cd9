#include <algorithm>
#include <cmath>
#include <set>

#include "ir/ranges.h"
#include "optimize/passes.h"

namespace steppe::optimize {
namespace {

using ir::Compute;
using ir::Interval;
using ir::Scalar;
using ir::ScalarId;
using enum ScalarOp;

// For each scalar that is known to be a whole number, its range. A narrow float counts only if making it rounded
// nothing.
std::vector<std::optional<Interval>> whole_numbers_of(const ir::Body& body) {
  std::vector<std::optional<Interval>> wholes;
  wholes.reserve(body.size());
  for (const Scalar& scalar : body.scalars()) {
    std::vector<Interval> operands;
    for (ScalarId operand : scalar.operands) {
      if (wholes[operand]) operands.push_back(*wholes[operand]);
    }
    const bool keeps_whole =
        scalar.kind == Scalar::Kind::kArithmetic && operands.size() == scalar.operands.size() &&
        (!is_float(scalar.type) || scalar.op == kConvert || scalar.op == kAdd || scalar.op == kSubtract);
    std::optional<Interval>& whole = wholes.emplace_back();
    if (is_narrow_float(scalar.type)) {
      const double largest = std::ldexp(2, float_format(scalar.type).mantissa_bits);
      if (keeps_whole && scalar.op == kConvert && !operands[0].may_be_nan &&
          std::max(-operands[0].low, operands[0].high) <= largest)
        whole = operands[0];
    } else if (keeps_whole) {
      whole = ir::range_of(scalar.op, scalar.type, operands);
    } else if (scalar.kind == Scalar::Kind::kConstant) {
      if (const Interval value = ir::exactly(scalar.type, scalar.bits); std::floor(value.low) == value.high)
        whole = value;
    } else if (!is_float(scalar.type)) {
      whole = ir::whole_range(scalar.type);
    }
  }
  return wholes;
}

// Those that widen a narrow float, which holds exactly what it was made from.
std::set<ScalarId> exact_round_trips(const Compute& compute) {
  const ir::Body& body = compute.body;
  const auto rounds = [](const Scalar& scalar) { return scalar.is(kConvert) && is_narrow_float(scalar.type); };
  if (std::ranges::none_of(body.scalars(), rounds)) return {};
  const std::vector<std::optional<Interval>> wholes = whole_numbers_of(body);
  std::set<ScalarId> found;
  for (ScalarId id = 0; id < body.size(); ++id) {
    if (body[id].is(kConvert) && body[id].type == ElementType::kFloat32 && rounds(body[body[id].operands[0]]) &&
        wholes[id])
      found.insert(id);
  }
  // A dot instruction takes them narrow.
  for (ScalarId factor : compute.factors()) found.erase(factor);
  return found;
}

}  // namespace

ir::Graph drop_exact_roundings(ir::Graph graph) {
  for (ir::Node& node : graph.nodes) {
    const auto* compute = std::get_if<Compute>(&node);
    const std::set<ScalarId> exact = compute == nullptr ? std::set<ScalarId>{} : exact_round_trips(*compute);
    if (exact.empty()) continue;
    const ir::Body& body = compute->body;
    Compute result{.axes = compute->axes, .sources = compute->sources};
    ir::BodyCopier copy(body, result.body, result.variables());
    copy.replace_with([&](ScalarId id) -> std::optional<ScalarId> {
      if (!exact.contains(id)) return std::nullopt;
      return result.body.convert(copy(body[body[id].operands[0]].operands[0]), ElementType::kFloat32);
    });
    copy_reductions(*compute, result, copy);
    copy_stores(*compute, result, copy);
    node = std::move(result);
  }
  return graph;
}

}  // namespace steppe::optimize
