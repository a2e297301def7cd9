#include "schedule/cpu/pair_words.h"

#include "base/arithmetic.h"

namespace steppe::schedule::cpu {
namespace {

using index::contains;
using ir::Expr;
using ir::ScalarId;

// The axis whose halving wastes least. Along a window each value would go into two words.
std::optional<int> axis_to_pair(const ir::Compute& flat, ir::AxisSet in_windows, int64_t depth) {
  constexpr double kWindowHandicap = 1.15;
  std::optional<int> best;
  double least = 1;
  for (int axis = 0; axis < flat.axis_count(); ++axis) {
    if (!flat.axes[axis].is_reduction || contains(flat.domain.axes() | flat.varying_axes(), axis)) continue;
    const int64_t extent = flat.axes[axis].extent;
    // Of equals, the longer leaves more of a loop.
    const double steps = (static_cast<double>(ceil_div(extent, 2 * depth)) + 0.01) / static_cast<double>(extent);
    const double cost = steps * (contains(in_windows, axis) ? kWindowHandicap : 1);
    if (cost >= least) continue;
    least = cost;
    best = axis;
  }
  return best;
}

}  // namespace

std::optional<PairWords> in_pair_words(const ir::Compute& flat, std::span<const ScalarId> narrow,
                                       ir::AxisSet in_windows, int64_t depth) {
  using enum ScalarOp;
  const std::optional<int> paired = axis_to_pair(flat, in_windows, depth);
  if (!paired) return std::nullopt;
  ir::Compute words{.sources = flat.sources};
  ir::Body& body = words.body;
  std::vector<Expr> even;
  for (ir::Axis axis : flat.axes) {
    const bool is_paired = std::ssize(even) == *paired;
    if (is_paired) axis.extent = round_up(ceil_div(axis.extent, 2), ceil_div(axis.extent, 2 * depth));
    even.push_back(words.add_axis(axis) * (is_paired ? 2 : 1));
  }
  if (words.reduction_axes() == 0) return std::nullopt;
  std::vector<Expr> odd = even;
  odd[*paired] += 1;

  ir::BodyCopier copy(flat.body, body, even);
  const auto bits = [&](ScalarId factor, const std::vector<Expr>& places) {
    const ir::Condition exists = ir::Condition::within(places[*paired], flat.axes[*paired].extent);
    const ScalarId value = body.zero_unless(exists, ir::BodyCopier(flat.body, body, places, exists)(factor));
    return body.convert(body.bitcast(value, ElementType::kUInt16), ElementType::kUInt32);
  };
  std::vector<ScalarId> factors;
  for (ScalarId factor : narrow) {
    const ScalarId low = bits(factor, even);
    const ScalarId high = bits(factor, odd);
    const ScalarId shifted = body.apply(kShiftLeft, {high, body.constant(ElementType::kUInt32, 16)});
    factors.push_back(body.bitcast(body.apply(kOr, {low, shifted}), ElementType::kFloat32));
  }
  // A constant's bits could pass for a number that the body folds away.
  if (body[factors[0]].axes == 0 || body[factors[1]].axes == 0 || factors[0] == factors[1]) return std::nullopt;
  words.reduce(kAdd, body.apply(kMultiply, factors));
  words.domain = copy(flat.domain);
  ir::Condition unpadded;
  for (const Expr& margin : flat.unpadded.margins()) {
    if (!contains(margin.axes(), *paired)) unpadded.require(margin);
  }
  words.unpadded = copy(unpadded);
  copy_stores(flat, words, copy);
  return PairWords{std::move(words), *paired};
}

}  // namespace steppe::schedule::cpu
