#include <utility>

#include "optimize/passes.h"
#include "optimize/table.h"

namespace steppe::optimize {
namespace {

using ir::Compute;
using ir::ScalarId;
using enum ElementType;
using enum ScalarOp;

// In cycles: what a product saves as bytes against 16-bit numbers, what summing a byte costs, and a launch.
constexpr double kSavedByProduct = 1.0 / 64;
constexpr double kSummedByte = 1.0 / 8;
constexpr double kLaunch = 1000;

// The type of both factors before they are widened, if they are bytes of one kind.
std::optional<ElementType> common_bytes(const Compute& compute) {
  if (!compute.is_contraction() || compute.follows_data()) return std::nullopt;
  std::vector<ElementType> types;
  for (ScalarId factor : compute.factors()) {
    const ir::Scalar& wide = compute.body[factor];
    if (!wide.is(kConvert) || wide.type != kInt32) return std::nullopt;
    types.push_back(compute.body[wide.operands[0]].type);
  }
  return types[0] == types[1] && (types[0] == kInt8 || types[0] == kUInt8) ? std::optional(types[0]) : std::nullopt;
}

// Those that the sums of a factor vary with.
ir::AxisSet kept_axes(const Compute& compute, ScalarId factor) {
  return (compute.body[factor].axes | compute.domain.axes()) & compute.output_axes();
}

Compute with_offset(ir::Graph& graph, const Compute& compute, ScalarId summed, ElementType bytes) {
  Table sums(compute, kept_axes(compute, summed), compute.reduction_axes());
  sums.compute().domain = sums.copier()(compute.domain);
  const ir::TensorId table = sums.finish(graph, sums.compute().reduce(kAdd, sums.copier()(summed)));

  Compute result{.axes = compute.axes,
                 .domain = compute.domain,
                 .is_convolution = compute.is_convolution,
                 .sources = compute.sources};
  ir::Body& body = result.body;
  ir::BodyCopier copy(compute.body, body, result.variables());
  std::vector<ScalarId> factors;
  for (ScalarId factor : compute.factors()) {
    if (factor == summed) {
      factors.push_back(copy(factor));
      continue;
    }
    // Padding is moved too, so no term may be left out.
    const ScalarId flipped = body.apply(kXor, {copy(compute.body[factor].operands[0]), body.constant(bytes, 0x80)});
    factors.push_back(body.convert(body.bitcast(flipped, bytes == kInt8 ? kUInt8 : kInt8), kInt32));
  }
  const ScalarId sum = result.reduce(kAdd, body.apply(kMultiply, factors));
  const ScalarId corrected =
      body.add_multiple(sum, graph.load(result, table, sums.indices()), bytes == kInt8 ? -128 : 128, kInt32);
  copy.replace_with([&](ScalarId id) {
    return compute.body[id].kind == ir::Scalar::Kind::kReduced ? std::optional(corrected) : std::nullopt;
  });
  copy_stores(compute, result, copy);
  return result;
}

}  // namespace

ir::Graph offset_bytes(ir::Graph graph) {
  for (ir::Node& node : std::exchange(graph.nodes, {})) {
    auto* compute = std::get_if<Compute>(&node);
    if (const std::optional<ElementType> bytes = compute == nullptr ? std::nullopt : common_bytes(*compute)) {
      const auto cycles_to_sum = [&](ScalarId factor) {
        const auto is_fixed = [&](ScalarId load) { return graph.tensors[compute->body[load].source].is_fixed; };
        if (std::ranges::all_of(compute->loads_for(std::span(&factor, 1)), is_fixed)) return 0.0;
        return kLaunch + (kSummedByte * compute->volume(kept_axes(*compute, factor) | compute->reduction_axes()));
      };
      const ScalarId summed = std::ranges::min(compute->factors(), {}, cycles_to_sum);
      if (cycles_to_sum(summed) < kSavedByProduct * compute->volume())
        *compute = with_offset(graph, *compute, summed, *bytes);
    }
    graph.nodes.push_back(std::move(node));
  }
  return graph;
}

}  // namespace steppe::optimize
