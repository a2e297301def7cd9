#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "ir/ranges.h"
#include "optimize/passes.h"

namespace steppe::optimize {
namespace {

using ir::Compute;
using ir::Interval;
using ir::Scalar;
using ir::ScalarId;
using ir::TensorId;
using enum ScalarOp;

constexpr ElementType kNarrow = ElementType::kInt32;
constexpr ElementType kWide = ElementType::kInt64;
constexpr int64_t kLargestScannedConstant = 1 << 14;

Interval range_of_constant(const ir::Tensor& tensor) {
  const ElementType type = tensor.type.element;
  if (tensor.type.element_count() > kLargestScannedConstant) return {};
  std::optional<Interval> values;
  for (size_t offset = 0; offset < tensor.constant->size(); offset += size_of(type)) {
    uint64_t bits = 0;
    std::memcpy(&bits, &(*tensor.constant)[offset], size_of(type));
    values = hull(values.value_or(ir::exactly(type, bits)), ir::exactly(type, bits));
  }
  return values.value_or(Interval{});
}

uint64_t integer_bits(Interval::Number value, ElementType type) {
  const uint64_t bits = value < 0 ? static_cast<uint64_t>(static_cast<int64_t>(value)) : static_cast<uint64_t>(value);
  return bits & (~uint64_t{0} >> static_cast<unsigned>(64 - (8 * size_of(type))));
}

bool gives_same_when_narrow(ScalarOp op) {
  return (op >= kRemainder && op <= kXor) || is_comparison(op) || op == kSelect || op == kAbs || op == kNegate;
}

// Copies one compute, with what the ranges of its scalars allow.
class Simplifier {
 public:
  Simplifier(const ir::Graph& graph, const Compute& compute)
      : graph_(graph),
        from_(compute),
        ranges_(graph, compute),
        to_{.axes = compute.axes, .sources = compute.sources},
        copy_(from_.body, to_.body, to_.variables()) {
    copy_.replace_with([this](ScalarId id) { return simplify(id); });
  }

  Compute run() && {
    copy_reductions(from_, to_, copy_);
    copy_stores(from_, to_, copy_);
    for (size_t i = 0; i < to_.stores.size(); ++i) {
      const bool is_narrow = graph_.type_of(to_.stores[i].tensor).element == kNarrow;
      if (is_narrow) to_.stores[i].value = narrow_copy(from_.stores[i].value);
    }
    return std::move(to_);
  }

 private:
  std::optional<ScalarId> simplify(ScalarId id) {
    const Scalar& scalar = from_.body[id];
    if (scalar.kind == Scalar::Kind::kConstant || scalar.kind == Scalar::Kind::kIndex) return std::nullopt;
    const Interval values = ranges_[id];
    if (!is_float(scalar.type) && values.low == values.high) return constant(values.low, scalar.type);
    if (scalar.kind == Scalar::Kind::kLoad && graph_.type_of(scalar.source).element != scalar.type) {
      const ScalarId narrow =
          to_.body.load(scalar.source, kNarrow, scalar.indices, scalar.guard, copy_(scalar.shifts()));
      return to_.body.convert(narrow, scalar.type);
    }
    if (scalar.kind != Scalar::Kind::kArithmetic) return std::nullopt;
    if (const auto operand = unchanged_operand(scalar)) return copy_(*operand);
    if (const auto mask = mask_of_remainder(scalar))
      return to_.body.apply(kAnd, {copy_(scalar.operands[0]), constant(*mask, scalar.type)});
    return narrowed(id);
  }

  ScalarId constant(Interval::Number value, ElementType type) {
    return to_.body.constant(type, integer_bits(value, type));
  }

  // What a clamp that never acts leaves. The ends of floats must not meet, since their zeros differ.
  std::optional<ScalarId> unchanged_operand(const Scalar& scalar) {
    if (scalar.op != kMinimum && scalar.op != kMaximum) return std::nullopt;
    for (size_t lesser = 0; lesser < 2; ++lesser) {
      const Interval low = ranges_[scalar.operands[lesser]];
      const Interval high = ranges_[scalar.operands[1 - lesser]];
      const bool is_ordered = is_float(scalar.type) ? low.high < high.low : low.high <= high.low;
      if (is_ordered && !low.may_be_nan && !high.may_be_nan)
        return scalar.operands[scalar.op == kMinimum ? lesser : 1 - lesser];
    }
    return std::nullopt;
  }

  std::optional<Interval::Number> mask_of_remainder(const Scalar& scalar) {
    if (scalar.op != kRemainder || is_float(scalar.type) || ranges_[scalar.operands[0]].low < 0) return std::nullopt;
    const auto [low, high, may_be_nan] = ranges_[scalar.operands[1]];
    const bool is_power = low == high && low > 0 && std::has_single_bit(static_cast<uint64_t>(low));
    return is_power ? std::optional(low - 1) : std::nullopt;
  }

  bool can_narrow(ScalarId id) { return from_.body[id].type != kWide || fits(ranges_[id], kNarrow); }

  ScalarId narrow_copy(ScalarId id) {
    if (from_.body[id].type != kWide) return copy_(id);
    const Interval values = ranges_[id];
    return values.low == values.high ? constant(values.low, kNarrow) : to_.body.convert(copy_(id), kNarrow);
  }

  std::optional<ScalarId> narrowed(ScalarId id) {
    const Scalar& scalar = from_.body[id];
    const ElementType given = from_.body[scalar.operands.back()].type;
    const bool is_possible =
        (scalar.op == kConvert || gives_same_when_narrow(scalar.op)) && can_narrow(id) &&
        std::ranges::all_of(scalar.operands, [&](ScalarId operand) { return can_narrow(operand); });
    if (!is_possible || (given != kWide && scalar.type != kWide)) return std::nullopt;
    std::vector<ScalarId> operands;
    operands.reserve(scalar.operands.size());
    for (ScalarId operand : scalar.operands) operands.push_back(narrow_copy(operand));
    const ScalarId result = scalar.op == kConvert
                                ? to_.body.convert(operands[0], scalar.type == kWide ? kNarrow : scalar.type)
                                : to_.body.apply(scalar.op, std::move(operands));
    return to_.body.convert(result, scalar.type);
  }

  const ir::Graph& graph_;
  const Compute& from_;
  ir::Ranges ranges_;
  Compute to_;
  ir::BodyCopier copy_;
};

// Whether anything could be simplified, which is rare in arithmetic on data.
bool has_bounds(const Compute& compute, ir::Ranges& ranges) {
  for (ScalarId id = 0; id < compute.body.size(); ++id) {
    const Scalar& scalar = compute.body[id];
    const bool clamps = scalar.kind == Scalar::Kind::kArithmetic && (scalar.op == kMinimum || scalar.op == kMaximum);
    if (clamps && !ranges[id].may_be_nan) return true;
    if (is_float(scalar.type) || scalar.kind == Scalar::Kind::kConstant) continue;
    if (scalar.is(kRemainder) || ranges[id].low == ranges[id].high ||
        (scalar.type == kWide && fits(ranges[id], kNarrow)))
      return true;
  }
  return false;
}

}  // namespace

ir::Graph prove_ranges(ir::Graph graph) {
  std::vector<int> writers(graph.tensors.size());
  std::vector<bool> keeps_type(graph.tensors.size());
  for (TensorId result : graph.results) keeps_type[result] = true;
  for (const ir::Node& node : graph.nodes) {
    for (TensorId tensor : writes_of(node)) ++writers[tensor];
    if (std::holds_alternative<Compute>(node)) continue;
    for (TensorId tensor : reads_of(node)) keeps_type[tensor] = true;
  }
  for (ir::Tensor& tensor : graph.tensors) {
    if (tensor.constant) tensor.values = range_of_constant(tensor);
  }

  for (ir::Node& node : std::exchange(graph.nodes, {})) {
    const auto* compute = std::get_if<Compute>(&node);
    if (compute == nullptr) {
      graph.nodes.push_back(std::move(node));
      continue;
    }
    ir::Ranges ranges(graph, *compute);
    for (const ir::Store& store : compute->stores) {
      if (writers[store.tensor] > 1) continue;
      ir::Tensor& tensor = graph.tensors[store.tensor];
      tensor.values = ranges[store.value];
      if (tensor.type.element == kWide && fits(tensor.values, kNarrow) && !keeps_type[store.tensor])
        tensor.type.element = kNarrow;
    }
    const bool is_retyped = std::ranges::any_of(compute->stores, [&](const ir::Store& store) {
      return graph.type_of(store.tensor).element != compute->body[store.value].type;
    });
    if (is_retyped || has_bounds(*compute, ranges)) {
      graph.add(Simplifier(graph, *compute).run());
    } else {
      graph.nodes.push_back(std::move(node));
    }
  }
  return graph;
}

}  // namespace steppe::optimize
